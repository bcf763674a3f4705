// Checks that several verifiers share.

#ifndef MOE_LIB_DIALECT_MOE_IR_VERIFY_H
#define MOE_LIB_DIALECT_MOE_IR_VERIFY_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Support/Shape.h"

namespace moe {

mlir::LogicalResult verifyShape(mlir::Operation *op, const llvm::Twine &what,
                                mlir::Value value,
                                llvm::ArrayRef<int64_t> expected);

/// Checks that `value` has `rank` dimensions; `layout` names them.
mlir::LogicalResult verifyRank(mlir::Operation *op, const llvm::Twine &what,
                               mlir::Value value, size_t rank,
                               llvm::StringRef layout);

/// Checks that `weight` has no T, a known format and rows of `depth` elements.
mlir::LogicalResult verifyMatrix(mlir::Operation *op, mlir::Value weight,
                                 int64_t depth);

/// Checks that an input is [T,1,K] or [T,k,K], for ids [T,k].
mlir::LogicalResult verifySlotInput(mlir::Operation *op, mlir::Value input,
                                    mlir::Value ids);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_IR_VERIFY_H
