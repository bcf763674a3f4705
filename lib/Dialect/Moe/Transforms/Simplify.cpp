// Gives each change of layout one spelling, so that the fusions match fewer.

#include "SinkReshapes.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_SIMPLIFYPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// Whether `op` gives its first operand's elements, in their order.
static bool keepsElements(Operation *op) {
  if (!isa<ReshapeOp, ContOp, RepeatOp, ViewOp>(op))
    return false;
  if (!hasSameElements(op->getOperand(0), op->getResult(0)))
    return false;
  auto view = dyn_cast<ViewOp>(op);
  if (!view)
    return true;
  for (auto [size, stride, dense] : llvm::zip(getShape(view), view.getStrides(),
                                              getDenseStrides(getShape(view))))
    if (size != 1 && stride != dense)
      return false;
  return true;
}

static void foldIntoReshape(Operation *op) {
  Value source = stripReshapes(op->getOperand(0));
  Value result = op->getResult(0);
  if (isa<ReshapeOp>(op) && source.getType() != result.getType()) {
    op->setOperand(0, source);
    return;
  }
  OpBuilder builder(op);
  result.replaceAllUsesWith(reshape(builder, source, getShape(result)));
}

static void dropRepeats(Operation *op) {
  for (unsigned i : {0, 1}) {
    auto repeat = op->getOperand(i).getDefiningOp<RepeatOp>();
    if (repeat && getBroadcastType(repeat.getSource().getType(),
                                   op->getOperand(1 - i).getType()) ==
                      op->getResult(0).getType())
      op->setOperand(i, repeat.getSource());
  }
}

/// A token's slots may share one row of a matmul's input.
static void dropRepeatedRows(GroupedMatmulOp matmul) {
  auto repeat = matmul.getInput().getDefiningOp<RepeatOp>();
  if (repeat && !matmul.isDense() &&
      llvm::equal(getShape(repeat.getSource()),
                  ArrayRef<int64_t>{kTokens, 1, matmul.getDepth()}))
    matmul.getInputMutable().set(repeat.getSource());
}

/// A product reads a matrix of 16-bit floats as it is.
static void dropWidening(OpOperand &matrix) {
  auto widened = matrix.get().getDefiningOp<CastOp>();
  if (widened && isa<BlockArgument>(widened.getSource()))
    matrix.set(widened.getSource());
}

namespace {
struct Simplify : impl::SimplifyPassBase<Simplify> {
  void runOnOperation() override {
    ReshapeSinker sinker;
    for (Operation &op : getOperation().getOps()) {
      if (keepsElements(&op)) {
        foldIntoReshape(&op);
        continue;
      }
      if (auto view = dyn_cast<ViewOp>(op))
        view.getSourceMutable().set(stripReshapes(view.getSource()));
      else if (isa<AddOp, SubOp, MulOp, DivOp>(op))
        dropRepeats(&op);
      else if (isa<MulMatOp, MulMatIdOp>(op))
        dropWidening(op.getOpOperand(0));
      else if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
        dropRepeatedRows(matmul);
      sinker.visit(&op);
    }
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace moe
