// Finds the values that one grouped matmul could compute in its epilogue.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_EPILOGUEANALYSIS_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_EPILOGUEANALYSIS_H

#include "Graph.h"

namespace moe {

/// The columns of a bare grouped matmul's result, from `column` on.
struct Accumulator {
  GroupedMatmulOp matmul;
  int64_t column;

  bool operator==(const Accumulator &) const = default;
};

/// A value that follows, element by element, from products of the same rows.
struct Foldable {
  llvm::SmallVector<Accumulator, 2> accumulators;
  /// Whether the unfused graph gives zeros for an invalid id.
  bool keepsZero = true;

  GroupedMatmulOp getMatmul() const { return accumulators.front().matmul; }
};

class EpilogueAnalysis {
public:
  explicit EpilogueAnalysis(mlir::func::FuncOp function);

  /// Null if no epilogue could compute `value`.
  const Foldable *lookup(mlir::Value value) const;

  /// The same, but also null if `operand` is smaller than its op's result, and
  /// so an extra operand at best.
  const Foldable *lookupOperand(mlir::OpOperand &operand) const;

private:
  std::optional<Foldable> visit(mlir::Operation *op) const;
  std::optional<Foldable> visitElementwise(mlir::Operation *op) const;

  llvm::DenseMap<mlir::Value, Foldable> foldables;
};

/// How the epilogue of `matmul` would read `value`, an operand of an
/// elementwise op whose result has `columns` columns. A single number counts as
/// a column operand.
std::optional<Extra> matchExtra(mlir::Value value, GroupedMatmulOp matmul,
                                int64_t columns);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_EPILOGUEANALYSIS_H
