#include "moe/Schedule/Graph.h"

#include "moe/Format/Format.h"
#include "moe/KernelGen/Encodings/PackedLayout.h"

#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;

namespace moe {

bool isModelWeight(Value value) { return value.getDefiningOp<WeightOp>(); }

bool takesSchedule(Operation *op, const Target &target) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](RouteOp route) { return route.getRouter() != nullptr; })
      .Case([&](GroupedMatmulOp matmul) {
        // A GPU's kernels read weights that were packed at load, which an
        // argument cannot be.
        return !target.isGPU() ||
               llvm::all_of(matmul.getWeights(), isModelWeight);
      })
      .Case([&](MulMatOp product) {
        if (!target.isGPU())
          return isModelWeight(product.getWeight());
        RankedTensorType input = product.getInput().getType();
        return hasTokens(input) && !hasTokens(product.getWeight().getType()) &&
               getStaticElements(input) == input.getShape().back();
      })
      .Default(false);
}

bool hasFineWeights(GroupedMatmulOp op) {
  return llvm::any_of(op.getWeights(), [](Value weight) {
    Encoding encoding = getFormat(weight.getType())->element.encoding;
    return encoding == Encoding::F16 || encoding == Encoding::F32;
  });
}

bool decodesInWarpgroups(GroupedMatmulOp op, const Target &target) {
  return target.has(Target::Warpgroups) && takesSchedule(op, target) &&
         !hasFineWeights(op) && !gen::mayStayInPlace(target, op);
}

RouteOp findRouter(GroupedMatmulOp op) {
  if (op.isDense())
    return {};
  Value ids = op.getSort().getIds();
  while (isa_and_present<ReshapeOp, ContOp>(ids.getDefiningOp()))
    ids = ids.getDefiningOp()->getOperand(0);
  return ids.getDefiningOp<RouteOp>();
}

CombineOp findSlotSum(GroupedMatmulOp op) {
  auto combine =
      op->hasOneUse() ? dyn_cast<CombineOp>(*op->user_begin()) : CombineOp();
  return combine && combine.getSource() == op ? combine : CombineOp();
}

GroupedMatmulOp findProducer(GroupedMatmulOp op) {
  auto producer = op.getInput().getDefiningOp<GroupedMatmulOp>();
  return producer && producer.getGroups() == op.getGroups() ? producer
                                                            : GroupedMatmulOp();
}

Value findNarrowPort(Value value) {
  while (getShape(value).size() >= 2) {
    if (auto cast = value.getDefiningOp<CastOp>())
      return hasTokens(cast.getType()) &&
                     cast.getType().getElementType().isF32()
                 ? cast.getSource()
                 : Value();
    auto reshape = value.getDefiningOp<ReshapeOp>();
    if (!reshape)
      break;
    value = reshape->getOperand(0);
  }
  return {};
}

static bool isPerToken(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return !type || hasTokens(type);
}

static bool mixesTokens(Operation *op) {
  if (llvm::none_of(op->getOperands(), isPerToken))
    return false;
  if (!llvm::all_of(op->getResults(), isPerToken))
    return true;
  return TypeSwitch<Operation *, bool>(op)
      .Case([](ViewOp view) {
        RankedTensorType source = view.getSource().getType();
        return view.getStrides().front() !=
               getStaticElements(source) * source.getElementTypeBitWidth() / 8;
      })
      .Case<MulMatOp, MulMatIdOp>(
          [](auto product) { return isPerToken(product.getWeight()); })
      .Case<GetRowsOp, SetRowsOp>([](Operation *lookup) {
        Value table = lookup->getOperand(0);
        return isPerToken(table) && getShape(table).size() == 2;
      })
      .Default(false);
}

Operation *findTokenMixer(func::FuncOp function) {
  // Its ports have no tokens to mix.
  if (getFixedTokens(function))
    return nullptr;
  for (Operation &op : function.getOps())
    if (isa_and_present<MoeDialect>(op.getDialect()) && mixesTokens(&op))
      return &op;
  return nullptr;
}

SmallVector<int64_t> findVariantEnds(func::FuncOp function, int64_t maxTokens) {
  if (std::optional<int64_t> tokens = getFixedTokens(function))
    return {*tokens};
  std::set<int64_t> ends{maxTokens};
  if (auto given = function->getAttrOfType<DenseI64ArrayAttr>(kVariantEndsAttr))
    ends.insert(given.asArrayRef().begin(), given.asArrayRef().end());
  for (Operation &op : function.getOps())
    if (ScheduleAttr schedule = getSchedule(&op))
      for (RangeAttr range : schedule.getRanges())
        ends.insert(range.getMaxTokens());
  return {ends.begin(), ends.upper_bound(maxTokens)};
}

void eraseUnusedOps(func::FuncOp function) {
  for (Block &block : function)
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (isOpTriviallyDead(&op))
        op.erase();
}

} // namespace moe
