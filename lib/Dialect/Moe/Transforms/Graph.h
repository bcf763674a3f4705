// What the passes share: walking a graph, and recognising its small idioms.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_GRAPH_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_GRAPH_H

#include "Shapes.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Dialect/Moe/Transforms/Passes.h"

namespace moe {

/// The function's ops of one kind, in order. The caller may add to the function
/// as it goes through them.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::func::FuncOp function) {
  return llvm::to_vector(function.getOps<Op>());
}

/// Passes leave what they replace in place, and sweep it up with this.
void eraseDeadOps(mlir::func::FuncOp function);

/// Notes why `op` does not fuse, for `--moe-report-unfused`. The first reason
/// stands, and it goes with the op if a later pass fuses that after all.
void markUnfused(mlir::Operation *op, const llvm::Twine &why);

/// The value that `value` is a reshape of, or `value`.
mlir::Value stripReshapes(mlir::Value value);

template <typename Op>
Op getProducer(mlir::Value value) {
  return stripReshapes(value).getDefiningOp<Op>();
}

/// Gives `value` a shape, with an op only if it takes one.
mlir::Value reshape(mlir::OpBuilder &builder, mlir::Value value,
                    llvm::ArrayRef<int64_t> shape);

/// Columns `[first, first + count)` of each row.
mlir::Value viewColumns(mlir::OpBuilder &builder, mlir::Value value,
                        int64_t first, int64_t count);

/// The first column, if `view` takes the same columns of each row.
std::optional<int64_t> matchColumns(ViewOp view);

/// Slot `index` of the `slots` rows that each token has in `source`.
struct SlotView {
  mlir::Value source;
  int64_t slots = 0;
  int64_t index = 0;
};

/// The slot that `value` is a view of; else one with no source.
SlotView matchSlot(mlir::Value value);

/// Whether one could be a reshape of the other.
bool hasSameElements(mlir::Value a, mlir::Value b);

/// Whether `value` is rows of `width` elements, one for each token.
bool isRowPerToken(mlir::Value value, int64_t width);

/// Whether `value` broadcasts as a tensor of `shape` does.
bool broadcastsAs(mlir::Value value, llvm::ArrayRef<int64_t> shape);

/// For a binary op with an operand that broadcasts as `shape` while the other
/// has the result's type: the full operand, then the small one. Else nulls.
std::pair<mlir::Value, mlir::Value>
matchBroadcast(mlir::Operation *op, llvm::ArrayRef<int64_t> shape);

/// The table, if `value` is each slot's entry in a table of one number for each
/// expert.
mlir::Value matchExpertTable(mlir::Value value, mlir::Value ids);

/// Whether every id is sure to be in `[0, experts)`.
bool areIdsValid(mlir::Value ids, int64_t experts);

/// Whether an elementwise op leaves a slot empty, given which operands do.
bool givesZero(mlir::Operation *op,
               llvm::function_ref<bool(mlir::Value)> isZero);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_GRAPH_H
