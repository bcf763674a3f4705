// What choosing, checking and converting schedules all ask of a function.

#ifndef MOE_SCHEDULE_GRAPH_H
#define MOE_SCHEDULE_GRAPH_H

#include "moe/Dialect/Moe/Decisions.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe {

bool isModelWeight(mlir::Value value);
/// Whether the op is a product for which the target has a choice of kernels.
bool takesSchedule(mlir::Operation *op, const Target &target);

/// Whether a weight is of f16 or f32, whose precision bf16 would lose.
bool hasFineWeights(GroupedMatmulOp op);
/// Whether Hopper's GEMM decodes the op's weights, and so wants permuted rows.
bool decodesInWarpgroups(GroupedMatmulOp op, const Target &target);

/// The router whose ids the op's slots have, or null.
RouteOp findRouter(GroupedMatmulOp op);
/// The op's only user, if that sums its slots; else null.
CombineOp findSlotSum(GroupedMatmulOp op);
/// The matmul whose result is the op's input, in the same groups; else null.
GroupedMatmulOp findProducer(GroupedMatmulOp op);
/// The 16-bit tensor that `value` only widens, or null. A GPU's kernels read
/// it as it is.
mlir::Value findNarrowPort(mlir::Value value);

/// An op through which one token's result depends on other tokens, or null.
mlir::Operation *findTokenMixer(mlir::func::FuncOp function);

/// In ascending order, up to `maxTokens`. No op changes its kernel in between.
/// A function with a fixed token count has only that.
llvm::SmallVector<int64_t> findVariantEnds(mlir::func::FuncOp function,
                                           int64_t maxTokens);

void eraseUnusedOps(mlir::func::FuncOp function);

} // namespace moe

#endif // MOE_SCHEDULE_GRAPH_H
