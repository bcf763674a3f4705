// Folds the shared expert's and the residual's additions into the reduction.

#include "Graph.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_FUSEADDENDSPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// Each addend is an operand of the kernel, so their number has a bound.
constexpr size_t kMaxAddends = 8;

static void absorbAddends(CombineOp combine) {
  while (combine->hasOneUse() && combine.getAddends().size() < kMaxAddends) {
    OpOperand &use = *combine->use_begin();
    auto add = dyn_cast<AddOp>(use.getOwner());
    if (!add || add.getLhs().getType() != add.getRhs().getType())
      return;
    // The addend may be computed after the sum of the slots.
    combine->moveBefore(add);
    combine.getAddendsMutable().append(
        add->getOperand(1 - use.getOperandNumber()));
    add.replaceAllUsesWith(combine.getResult());
    add.erase();
  }
}

namespace {
struct FuseAddends : impl::FuseAddendsPassBase<FuseAddends> {
  void runOnOperation() override {
    eraseDeadOps(getOperation());
    for (CombineOp combine : collect<CombineOp>(getOperation()))
      absorbAddends(combine);
  }
};
} // namespace

} // namespace moe
