// Spells a grouped matmul and its epilogue in primitives.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_DECOMPOSEMATMUL_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_DECOMPOSEMATMUL_H

#include "moe/Dialect/Moe/MoeOps.h"

namespace moe {

mlir::Value decomposeMatmul(mlir::ImplicitLocOpBuilder &builder,
                            GroupedMatmulOp matmul);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_DECOMPOSEMATMUL_H
