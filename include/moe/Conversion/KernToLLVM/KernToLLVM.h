// The lowering of kernel bodies that all targets share.

#ifndef MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
#define MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class LLVMTypeConverter;
class RewritePatternSet;
} // namespace mlir

namespace moe {

/// Lowers `func`, `scf`, `arith`, `math` and `vector` to the LLVM dialect, and
/// fails if anything but LLVM, NVVM and ROCDL ops is left. `addPatterns` may
/// add the target's own.
mlir::LogicalResult
lowerKernelsToLLVM(mlir::ModuleOp kernels,
                   llvm::function_ref<void(mlir::LLVMTypeConverter &,
                                           mlir::RewritePatternSet &)>
                       addPatterns = {});

} // namespace moe

#endif // MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
