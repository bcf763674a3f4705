// The dispatch, the layouts of rows, and the reduction.

#include "Lowering.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe::gpu {

bool Variant::lower(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<CastOp, ReshapeOp, MulMatOp, RouteOp, SortOp, SortTablesOp,
            GroupedMatmulOp, CombineOp>(
          [&](auto known) { return lowerOp(known); })
      .Default(false);
}

void Variant::materialize(Value value, Value destination) {
  if (hasLayout(value, deferredMatvec)) {
    launchMatvec(value.getDefiningOp<GroupedMatmulOp>(), {destination});
    return;
  }
  int64_t width = getShape(value).back();
  launch(gen::sumRows(
      value.getLoc(),
      {.width = width,
       .resultsPerToken = getStaticElements(getTensorType(value)) / width,
       .source = rowsOf(value),
       .result = {destination}}));
}

void Variant::launch(const gen::Launch &generated) {
  SmallVector<Use> uses;
  for (auto [buffer, isWritten] : generated.operands)
    uses.push_back(isWritten ? writes(buffer) : reads(buffer));
  plan.launch(generated.kernel, generated.grid, uses);
}

bool Variant::hasLayout(Value value, StringRef layout) const {
  const Storage *storage = plan.findStorage(value);
  return storage && storage->layout == layout;
}

Value Variant::denseOrNull(Value value) {
  return value ? plan.getDense(value) : value;
}

SmallVector<Value, 2> Variant::dense(ValueRange values) {
  return llvm::map_to_vector<2>(
      values, [&](Value value) { return plan.getDense(value); });
}

static gen::Precision precisionOf(Type type) {
  Type element = cast<ShapedType>(type).getElementType();
  if (element.isF32())
    return gen::Precision::F32;
  return element.isF16() ? gen::Precision::F16 : gen::Precision::BF16;
}

gen::Rows Variant::denseRows(Value value) {
  if (!hasLayout(value, narrowPort))
    return {plan.getDense(value)};
  Value port = plan.findStorage(value)->memory;
  return {port,
          precisionOf(port.getDefiningOp<plan::InputOp>().getTensorType())};
}

gen::Rows Variant::rowsOf(Value value) {
  if (!hasLayout(value, naturalRows))
    return denseRows(value);
  auto op = value.getDefiningOp<GroupedMatmulOp>();
  return {plan.findStorage(value)->memory, gen::Precision::BF16,
          /*isPadded=*/true,
          op.isDense() ? Value() : sortedBy(op.getSort()).position};
}

/// A result that is only narrowed goes straight to the narrow port.
gen::Rows Variant::destinationRows(Value result) {
  if (result.hasOneUse())
    if (auto narrowing = dyn_cast<CastOp>(*result.user_begin()))
      return {plan.getDestination(narrowing), precisionOf(narrowing.getType())};
  return {plan.getDestination(result)};
}

bool Variant::lowerOp(CastOp op) {
  if (plan.findStorage(op))
    return true;
  if (!isa<BlockArgument>(op.getSource()) || !hasTokens(op.getType()) ||
      op.getType().getRank() < 2 || !op.getType().getElementType().isF32())
    return false;
  plan.bindPrivate(op, narrowPort, plan.getDense(op.getSource()));
  return true;
}

bool Variant::lowerOp(ReshapeOp op) {
  Value source = op->getOperand(0);
  if (!hasLayout(source, narrowPort) || op.getType().getRank() < 2)
    return false;
  plan.bindPrivate(op, narrowPort, plan.findStorage(source)->memory);
  return true;
}

bool Variant::lowerOp(CombineOp op) {
  if (hasLayout(op.getSource(), deferredMatvec)) {
    gen::SlotSum slotSum{dense(op.getFactors()), dense(op.getAddends())};
    launchMatvec(op.getSource().getDefiningOp<GroupedMatmulOp>(),
                 destinationRows(op), slotSum);
    return true;
  }
  gen::WeightedSum sum{.width = op.getWidth(),
                       .slots = op.getNumSlots(),
                       .source = rowsOf(op.getSource()),
                       .factors = dense(op.getFactors())};
  for (Value addend : op.getAddends())
    sum.addends.push_back(rowsOf(addend));
  sum.result = destinationRows(op);
  launch(gen::sumRows(op.getLoc(), sum));
  return true;
}

} // namespace moe::gpu
