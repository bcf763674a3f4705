// Clears empty slots where a primitive's kernel, which is plain arithmetic, may
// have made NaN of them. A chain of such ops is cleared once, at its end.

#include "Graph.h"
#include "SlotMask.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_MASKEMPTYSLOTSPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

namespace {

class Masker {
public:
  explicit Masker(func::FuncOp function) : empty(function) {}

  /// Call it on each op in turn.
  void visit(Operation *op);

private:
  bool staysInSlot(OpOperand &use, const SlotIds &slots) const;
  bool maySpoil(Operation *op, const SlotIds &slots) const;
  void maskFactors(CombineOp combine);

  EmptySlots empty;
  /// Values whose empty slots may not hold zero, and their masks once made.
  DenseMap<Value, Value> spoiled;
};

} // namespace

/// Whether what an empty slot of `use` holds reaches only empty slots.
bool Masker::staysInSlot(OpOperand &use, const SlotIds &slots) const {
  Operation *op = use.getOwner();
  if (op->getNumResults() != 1 || empty.lookup(op->getResult(0)) != slots)
    return false;
  Value result = op->getResult(0);
  if (isElementwise(op))
    return use.get().getType() == result.getType();
  unsigned rows = isa<MulMatIdOp>(op) ? 1 : 0;
  return use.getOperandNumber() == rows &&
         (!isa<MulMatIdOp, GroupedMatmulOp>(op) ||
          getShape(use.get()).drop_back() == getShape(result).drop_back());
}

bool Masker::maySpoil(Operation *op, const SlotIds &slots) const {
  if (isa<MulMatIdOp, GroupedMatmulOp, GetRowsOp>(op))
    return false;
  if (!isElementwise(op))
    return spoiled.contains(op->getOperand(0));
  auto scale = dyn_cast<ScaleOp>(op);
  if (isa<DivOp>(op) || (scale && !scale.getScale().isFinite()))
    return true;
  Value result = op->getResult(0);
  return !llvm::all_of(op->getOperands(), [&](Value operand) {
    return isLookedUpBySlot(operand, result, slots) ||
           (operand.getType() == result.getType() &&
            empty.lookup(operand) == slots && !spoiled.contains(operand));
  });
}

/// A combine's kernel knows the ids only from a grouped matmul.
void Masker::maskFactors(CombineOp combine) {
  std::optional<SlotIds> slots = empty.lookupFactors(combine);
  if (!slots || combine.getSource().getDefiningOp<GroupedMatmulOp>())
    return;
  ImplicitLocOpBuilder builder(combine.getLoc(), combine);
  for (OpOperand &factor : combine.getFactorsMutable())
    if (matchSlotMask(stripReshapes(factor.get()).getDefiningOp()) != slots)
      factor.set(maskSlots(builder, factor.get(), *slots));
}

void Masker::visit(Operation *op) {
  if (auto combine = dyn_cast<CombineOp>(op))
    maskFactors(combine);
  for (OpOperand &use : op->getOpOperands()) {
    auto found = spoiled.find(use.get());
    if (found == spoiled.end())
      continue;
    SlotIds slots = *empty.lookup(use.get());
    if (staysInSlot(use, slots))
      continue;
    ImplicitLocOpBuilder builder(use.get().getLoc(), op);
    if (!found->second)
      found->second = maskSlots(builder, use.get(), slots);
    use.set(found->second);
  }
  if (op->getNumResults() == 1)
    if (std::optional<SlotIds> slots = empty.lookup(op->getResult(0));
        slots && maySpoil(op, *slots))
      spoiled[op->getResult(0)] = {};
}

namespace {
struct MaskEmptySlots : impl::MaskEmptySlotsPassBase<MaskEmptySlots> {
  void runOnOperation() override {
    Masker masker(getOperation());
    for (Block &block : getOperation())
      for (Operation &op : block)
        masker.visit(&op);
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace moe
