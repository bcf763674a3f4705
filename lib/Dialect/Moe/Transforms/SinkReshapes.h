// Moves reshapes past the ops that could fuse with what comes before them.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_SINKRESHAPES_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_SINKRESHAPES_H

#include "Graph.h"

namespace moe {

/// Has each op work in the shape of the product or the sum that it follows, and
/// reshapes its result for its users. No bit changes.
class ReshapeSinker {
public:
  /// Call it on each op in turn.
  void visit(mlir::Operation *op);

private:
  /// What a value's shape is that of. The later kind wins.
  enum class Origin { Other, DenseProduct, Sum, Slots };

  Origin visitView(ViewOp view);
  Origin visitElementwise(mlir::Operation *op);
  mlir::Value weighSlotsTogether(MulOp mul);

  llvm::DenseMap<mlir::Value, Origin> origins;
};

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_SINKRESHAPES_H
