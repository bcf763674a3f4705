// Whether a target can obey the decisions on an op that `takesSchedule`. Each
// check relies on those before it, and its error names the legal choices.

#ifndef MOE_SCHEDULE_CHECKS_H
#define MOE_SCHEDULE_CHECKS_H

#include "moe/Dialect/Moe/Decisions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe {

mlir::LogicalResult checkOffload(mlir::func::FuncOp function);
/// The first makes the second hold, where it can.
void rotateInputs(mlir::func::FuncOp function);
mlir::LogicalResult checkRotations(mlir::func::FuncOp function);
mlir::LogicalResult checkLayouts(GroupedMatmulOp op, const Target &target);
/// On the CPU, given the op's layouts.
bool canMultiplyIntegers(GroupedMatmulOp op, const Target &target);
mlir::LogicalResult checkSchedule(mlir::Operation *op, const Target &target,
                                  int64_t maxTokens);
mlir::LogicalResult checkEncodings(GroupedMatmulOp op, const Target &target,
                                   llvm::ArrayRef<int64_t> variantEnds);

/// Runs `visit` on each op that takes a schedule, once its layouts are checked.
/// Any other op must have no decisions.
mlir::LogicalResult forEachProduct(
    mlir::func::FuncOp function, const Target &target,
    llvm::function_ref<mlir::LogicalResult(mlir::Operation *)> visit);

/// The module's `moe.max_tokens`. A missing one is an error.
std::optional<int64_t> requireMaxTokens(mlir::ModuleOp module);

/// All of the checks, for every op.
mlir::LogicalResult checkDecisions(mlir::func::FuncOp function,
                                   const Target &target, int64_t maxTokens);

} // namespace moe

#endif // MOE_SCHEDULE_CHECKS_H
