#include "moe/Schedule/HostShare.h"

#include "moe/Schedule/Graph.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace moe {

static bool isMadeOfWeights(Value value) {
  Operation *op = value.getDefiningOp();
  return op && !isa<GroupedMatmulOp>(op) &&
         llvm::all_of(op->getOperands(), isMadeOfWeights);
}

/// Views launch nothing, so it does not matter where they stand.
static bool isReadyAt(Value value, Operation *point) {
  Operation *op = value.getDefiningOp();
  return !op || op->isBeforeInBlock(point) ||
         (isa<ReshapeOp>(op) && isReadyAt(op->getOperand(0), point));
}

/// The CPU's side adds rotations of its own.
static Value unrotated(Value value) {
  auto rotate = value.getDefiningOp<RotateOp>();
  return rotate ? rotate.getInput() : value;
}

std::optional<HostShare> HostShare::find(SortOp sort) {
  HostShare share{sort};
  auto addInput = [&](Value value, int64_t width) {
    return share.inputs.try_emplace(value, width).first->second == width &&
           isReadyAt(value, sort);
  };
  addInput(sort.getIds(), 1);
  for (auto op : sort->getBlock()->getOps<GroupedMatmulOp>()) {
    if (op.getSort() != sort)
      continue;
    share.matmuls.push_back(op);
    Value input = unrotated(op.getInput());
    if (!llvm::is_contained(share.matmuls, input.getDefiningOp()) &&
        !addInput(input, op.getDepth()))
      return std::nullopt;
    for (Value extra : op.getExtras())
      if (hasTokens(getTensorType(extra)) ? !addInput(extra, 1)
                                          : !isMadeOfWeights(extra))
        return std::nullopt;
  }
  if (share.matmuls.empty() ||
      llvm::range_size(sort->getUsers()) != share.matmuls.size())
    return std::nullopt;
  std::function<bool(Operation *)> isInside = [&](Operation *user) {
    return isa<RotateOp>(user) ? llvm::all_of(user->getUsers(), isInside)
                               : llvm::is_contained(share.matmuls, user);
  };
  for (GroupedMatmulOp op : ArrayRef(share.matmuls).drop_back())
    if (!llvm::all_of(op->getUsers(), isInside))
      return std::nullopt;
  share.combine = findSlotSum(share.matmuls.back());
  return share.combine ? std::optional(share) : std::nullopt;
}

static void cloneWeights(OpBuilder &builder, Value value, IRMapping &mapping) {
  if (mapping.contains(value))
    return;
  for (Value operand : value.getDefiningOp()->getOperands())
    cloneWeights(builder, operand, mapping);
  builder.clone(*value.getDefiningOp(), mapping)
      ->setDiscardableAttrs(ArrayRef<NamedAttribute>());
}

func::FuncOp HostShare::extract() const {
  auto whole = sort->getParentOfType<func::FuncOp>();
  auto rowsOf = [](Value value, int64_t width) {
    return getTensorType(value).clone({kTokens, 1, width});
  };
  SmallVector<Type> types = {sort.getIds().getType().clone({kTokens, 1})};
  for (auto [input, width] : llvm::drop_begin(inputs))
    types.push_back(rowsOf(input, width));
  OpBuilder builder(whole.getContext());
  auto function = func::FuncOp::create(
      whole.getLoc(), whole.getName(),
      builder.getFunctionType(types,
                              rowsOf(combine.getSource(), combine.getWidth())));
  builder.setInsertionPointToEnd(function.addEntryBlock());

  IRMapping mapping;
  mapping.map(inputs.keys(), function.getArguments());
  builder.clone(*sort, mapping)->removeAttr(kSharedAttr);
  for (GroupedMatmulOp op : matmuls) {
    mapping.map(op.getInput(), mapping.lookup(unrotated(op.getInput())));
    for (Value operand : op->getOperands())
      cloneWeights(builder, operand, mapping);
    Operation *copy = builder.clone(*op, mapping);
    copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    copy->getResult(0).setType(rowsOf(op, op.getNumColumns()));
  }
  func::ReturnOp::create(builder, whole.getLoc(),
                         mapping.lookup(combine.getSource()));
  return function;
}

} // namespace moe
