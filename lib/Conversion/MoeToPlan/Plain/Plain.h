// Plain kernels: one for every op, written once for all targets. They take any
// strides and use no shared memory, so that every valid graph runs.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_PLAIN_PLAIN_H
#define MOE_LIB_CONVERSION_MOETOPLAN_PLAIN_PLAIN_H

#include "PlainKernel.h"
#include "moe/Dialect/Moe/MoeOps.h"

namespace moe {

mlir::LogicalResult lowerToPlainKernels(PlanBuilder &builder,
                                        mlir::Operation *op);

/// Writes `value` densely to `destination`.
void launchCopy(PlanBuilder &builder, mlir::Value value,
                mlir::Value destination);

// RowOps.cpp
void lowerPlain(PlanBuilder &builder, AddIdOp op);
void lowerPlain(PlanBuilder &builder, GetRowsOp op);
void lowerPlain(PlanBuilder &builder, SetRowsOp op);
void lowerPlain(PlanBuilder &builder, RotateOp op);
void lowerPlain(PlanBuilder &builder, SoftMaxOp op);
void lowerPlain(PlanBuilder &builder, RmsNormOp op);
void lowerPlain(PlanBuilder &builder, SumRowsOp op);
void lowerPlain(PlanBuilder &builder, Pool1dOp op);

/// Gives the function from an element to its softmax among `count` elements.
std::function<gen::Val(gen::Val)>
prepareSoftmax(gen::Val count, llvm::function_ref<gen::Val(gen::Val)> element);

// Products.cpp
void lowerPlain(PlanBuilder &builder, MulMatOp op);
void lowerPlain(PlanBuilder &builder, MulMatIdOp op);
void lowerPlain(PlanBuilder &builder, GroupedMatmulOp op);
void lowerPlain(PlanBuilder &builder, CombineOp op);

using MatMulLauncher =
    llvm::function_ref<void(PlanBuilder &, mlir::Value weight,
                            mlir::Value input, const Placed &result)>;
void launchPlainMatMul(PlanBuilder &builder, mlir::Value weight,
                       mlir::Value input, const Placed &result);
/// One element of the result, or as many from `column` on as the accumulators
/// have lanes. `extras` point to the dense extra operands, and `pair` is
/// `t * k + j`, or the token in the dense form.
gen::Val finishElement(GroupedMatmulOp op, gen::Vals accumulators,
                       llvm::ArrayRef<gen::Val> extras, gen::Val expert,
                       gen::Val pair, gen::Val column);

// Routing.cpp
void lowerPlain(PlanBuilder &builder, ArgsortOp op);
void lowerPlain(PlanBuilder &builder, RouteOp op,
                MatMulLauncher launchRouter = launchPlainMatMul);

// Sort.cpp
void lowerPlain(PlanBuilder &builder, SortTablesOp op);
struct SortedTiles {
  /// The pairs in sorted order, those with invalid ids last.
  mlir::Value order;
  /// Their table, for `gen::RowTiles`.
  mlir::Value tiles;
};
SortedTiles launchSerialSort(PlanBuilder &builder, SortOp op);

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_PLAIN_PLAIN_H
