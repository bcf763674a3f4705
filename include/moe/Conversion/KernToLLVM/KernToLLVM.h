// The lowering of kernel bodies that all targets share.

#ifndef MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
#define MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H

#include "moe/KernelGen/Builder/Value.h"
#include "moe/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir {
class LLVMTypeConverter;
class RewritePatternSet;
} // namespace mlir

namespace moe {

using Values = llvm::SmallVector<mlir::Value>;

/// The module's target, or the `named` one if it has none. It is an error, and
/// null, if they differ or the target is of another family.
const Target *findLoweringTarget(mlir::ModuleOp kernels, Target::Family family,
                                 llvm::StringRef named);

/// Emits with `gen::builder()`. Gives the values that replace the op's results,
/// nothing for an op that stays, or a failure once it has reported an error.
using OpLowering = llvm::function_ref<mlir::FailureOr<std::optional<Values>>(
    mlir::Operation *)>;
mlir::LogicalResult replaceOps(mlir::ModuleOp kernels, OpLowering lower);

/// Gives every pointer LLVM's type, and replaces the accesses to memory that
/// all targets share. The `kern` ops that are left have LLVM's pointers.
void lowerMemoryOps(mlir::ModuleOp kernels);

/// An intrinsic that has no op.
mlir::Value callIntrinsic(mlir::Type result, llvm::StringRef name,
                          llvm::ArrayRef<gen::Val> operands);
mlir::Value assembly(mlir::Type result, mlir::ValueRange operands,
                     llvm::StringRef text, llvm::StringRef constraints);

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
