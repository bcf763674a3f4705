// Folds additions, such as the shared expert's and the residual's, into the
// reduction or the dense matmul that they follow.

#include "Graph.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_FUSEADDENDSPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// Each addend is an operand of the kernel, so their number has a bound.
constexpr size_t kMaxAddends = 8;

/// The other operand of `use`, if that is an addition of a row for each token.
static Value matchAddend(OpOperand &use) {
  auto add = dyn_cast<AddOp>(use.getOwner());
  if (!add || add.getType() != use.get().getType())
    return {};
  Value addend = add->getOperand(1 - use.getOperandNumber());
  if (addend.getType() == add.getType())
    return addend;
  // With one token, a row for all tokens is also one for each.
  if (getFixedTokens(add->getParentOp()) != 1 ||
      !broadcastsAs(addend, getShape(add).take_back()))
    return {};
  OpBuilder builder(add);
  return TokenCastOp::create(builder, add.getLoc(), add.getType(), addend);
}

static void absorbAddends(CombineOp combine) {
  while (combine->hasOneUse()) {
    Operation *user = *combine->user_begin();
    Value addend = matchAddend(*combine->use_begin());
    if (!addend)
      return;
    if (combine.getAddends().size() >= kMaxAddends)
      return markUnfused(user, "a combine takes at most " + Twine(kMaxAddends) +
                                   " addends");
    // The addend may be computed after the sum of the slots.
    combine->moveBefore(user);
    combine.getAddendsMutable().append(addend);
    user->replaceAllUsesWith(combine);
    user->erase();
  }
}

/// A dense matmul's result is a single slot, to which a combine can add.
static void absorbAddends(GroupedMatmulOp matmul) {
  if (!matmul.isDense() || !matmul->hasOneUse())
    return;
  auto add = dyn_cast<AddOp>(*matmul->user_begin());
  if (!add || add.getLhs().getType() != add.getRhs().getType())
    return;
  OpBuilder builder(add);
  auto combine = CombineOp::create(builder, add.getLoc(), matmul, ValueRange());
  matmul.getResult().replaceAllUsesExcept(combine, combine);
  absorbAddends(combine);
}

namespace {
struct FuseAddends : impl::FuseAddendsPassBase<FuseAddends> {
  void runOnOperation() override {
    eraseDeadOps(getOperation());
    for (CombineOp combine : collect<CombineOp>(getOperation()))
      absorbAddends(combine);
    // Of two matmuls, the later one finds the other's result ready.
    auto matmuls = collect<GroupedMatmulOp>(getOperation());
    for (GroupedMatmulOp matmul : llvm::reverse(matmuls))
      absorbAddends(matmul);
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace moe
