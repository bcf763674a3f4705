#include "Graph.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

void eraseDeadOps(func::FuncOp function) {
  for (Block &block : function)
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (isOpTriviallyDead(&op))
        op.erase();
}

void markUnfused(Operation *op, const Twine &why) {
  if (!op->hasAttr(kUnfusedAttr))
    op->setAttr(kUnfusedAttr, StringAttr::get(op->getContext(), why));
}

Value stripReshapes(Value value) {
  while (isa_and_present<ReshapeOp, ContOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value reshape(OpBuilder &builder, Value value, ArrayRef<int64_t> shape) {
  Value root = stripReshapes(value);
  if (getShape(root) == shape)
    return root;
  if (getShape(value) == shape)
    return value;
  return ReshapeOp::create(builder, value.getLoc(), root, shape);
}

Value viewColumns(OpBuilder &builder, Value value, int64_t first,
                  int64_t count) {
  if (count == getShape(value).back())
    return value;
  return ViewOp::create(
      builder, value.getLoc(), value, getTypeWithWidth(value, count).getShape(),
      first * kElementBytes, getDenseStrides(getShape(value)));
}

/// The size and stride of each dimension that steps from row to row.
static SmallVector<std::pair<int64_t, int64_t>>
getRowSteps(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides) {
  SmallVector<std::pair<int64_t, int64_t>> steps;
  for (auto [size, stride] : llvm::zip(shape.drop_back(), strides))
    if (size != 1)
      steps.emplace_back(size, stride);
  return steps;
}

std::optional<int64_t> matchColumns(ViewOp view) {
  ArrayRef<int64_t> source = getShape(view.getSource());
  ArrayRef<int64_t> shape = getShape(view);
  int64_t first = static_cast<int64_t>(view.getOffset()) / kElementBytes;
  if (shape.back() == kTokens || first + shape.back() > source.back() ||
      (shape.back() != 1 && view.getStrides().back() != kElementBytes) ||
      getRowSteps(shape, view.getStrides()) !=
          getRowSteps(source, getDenseStrides(source)))
    return std::nullopt;
  return first;
}

SlotView matchSlot(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  if (!view || getShape(view).size() != 2 || !hasTokens(view.getType()) ||
      !hasTokens(view.getSource().getType()))
    return {};
  int64_t rowBytes = getShape(view)[1] * kElementBytes;
  int64_t tokenBytes =
      getStaticElements(view.getSource().getType()) * kElementBytes;
  auto offset = static_cast<int64_t>(view.getOffset());
  if (view.getStrides()[0] != tokenBytes || tokenBytes % rowBytes != 0 ||
      offset % rowBytes != 0 ||
      (rowBytes != kElementBytes && view.getStrides()[1] != kElementBytes))
    return {};
  return {stripReshapes(view.getSource()), tokenBytes / rowBytes,
          offset / rowBytes};
}

bool hasSameElements(Value a, Value b) {
  return hasTokens(getTensorType(a)) == hasTokens(getTensorType(b)) &&
         getStaticElements(getTensorType(a)) ==
             getStaticElements(getTensorType(b));
}

bool isRowPerToken(Value value, int64_t width) {
  RankedTensorType type = getTensorType(value);
  return hasTokens(type) && type.getShape().back() == width &&
         getStaticElements(type) == width;
}

bool broadcastsAs(Value value, ArrayRef<int64_t> shape) {
  auto isUnit = [](int64_t size) { return size == 1; };
  return getShape(value).drop_while(isUnit) == shape.drop_while(isUnit);
}

std::pair<Value, Value> matchBroadcast(Operation *op, ArrayRef<int64_t> shape) {
  for (unsigned full : {0, 1})
    if (op->getOperand(full).getType() == op->getResult(0).getType() &&
        broadcastsAs(op->getOperand(1 - full), shape))
      return {op->getOperand(full), op->getOperand(1 - full)};
  return {};
}

Value matchExpertTable(Value value, Value ids) {
  auto lookup = getProducer<GetRowsOp>(value);
  if (!lookup || stripReshapes(lookup.getIds()) != stripReshapes(ids))
    return {};
  ArrayRef<int64_t> shape = getShape(lookup.getSource());
  auto repeat = getProducer<RepeatOp>(lookup.getSource());
  if (!repeat || shape.size() != 3 || shape[0] != kTokens || shape[2] != 1)
    return {};
  RankedTensorType table = repeat.getSource().getType();
  if (hasTokens(table) || getStaticElements(table) != shape[1])
    return {};
  return stripReshapes(repeat.getSource());
}

bool areIdsValid(Value ids, int64_t experts) {
  if (auto route = getProducer<RouteOp>(ids))
    return !route.getGivenIds() && route.getNumExperts() <= experts;
  if (auto view = getProducer<ViewOp>(ids))
    ids = view.getSource();
  auto argsort = getProducer<ArgsortOp>(ids);
  return argsort && getShape(argsort).back() <= experts;
}

bool givesZero(Operation *op, function_ref<bool(Value)> isZero) {
  bool all = llvm::all_of(op->getOperands(), isZero);
  return TypeSwitch<Operation *, bool>(op)
      .Case<AbsOp, CeilOp, GeluOp, GeluErfOp, ReluOp, SiluOp, SqrOp, SqrtOp,
            TanhOp, AddOp, SubOp>([&](auto) { return all; })
      .Case([&](MulOp) { return llvm::any_of(op->getOperands(), isZero); })
      .Case([&](DivOp divide) { return isZero(divide.getLhs()); })
      .Case([&](ScaleOp scale) { return all && scale.getBias().isZero(); })
      .Case([&](ClampOp clamp) {
        return all && clamp.getMin().convertToFloat() <= 0 &&
               clamp.getMax().convertToFloat() >= 0;
      })
      .Case([&](FillOp fill) { return all && fill.getValue().isZero(); })
      .Case([&](GluOp glu) { return isZero(glu.getGate()); })
      .Default(false);
}

} // namespace moe
