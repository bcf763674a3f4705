// Emits the elementwise ops of the moe dialect, on f32 scalars or vectors.

#ifndef MOE_KERNELGEN_BUILDER_SCALAR_H
#define MOE_KERNELGEN_BUILDER_SCALAR_H

#include "moe/KernelGen/Builder/Value.h"

namespace moe::gen {

Val sigmoid(Val x);
Val softplus(Val x);

/// `op` is one for which `isElementwise` holds.
Val emitElementwise(mlir::Operation *op, llvm::ArrayRef<Val> operands);

/// Inlines the epilogue of a `moe.grouped_matmul`.
Val emitEpilogue(mlir::Region &epilogue, llvm::ArrayRef<Val> arguments);

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_SCALAR_H
