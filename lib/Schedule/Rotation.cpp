// Gives the products with rotated weights a rotated input.

#include "moe/Schedule/Checks.h"

using namespace mlir;

namespace moe {

void rotateInputs(func::FuncOp function) {
  DenseMap<Value, Value> rotated;
  for (Operation &op : function.getOps()) {
    OpOperand *input = findRotatedInput(&op);
    if (!input || input->get().getDefiningOp<RotateOp>())
      continue;
    Value &known = rotated[input->get()];
    if (OpBuilder builder(&op); !known)
      known = RotateOp::create(builder, op.getLoc(), input->get().getType(),
                               input->get());
    input->set(known);
  }
}

LogicalResult checkRotations(func::FuncOp function) {
  for (Operation &op : function.getOps()) {
    if (llvm::none_of(op.getOperands(), isRotated) || isa<ReshapeOp>(op))
      continue;
    OpOperand *input = findRotatedInput(&op);
    if (!input)
      return op.emitOpError("reads rotated weights, which only a product can, "
                            "and only if all its weights are");
    if (!input->get().getDefiningOp<RotateOp>())
      return op.emitOpError("has rotated weights, so its input must be a "
                            "moe.rotate; run --moe-assign-layouts");
  }
  return success();
}

} // namespace moe
