// What the lowerings for GPUs share.

#ifndef MOE_CONVERSION_KERNTOLLVM_GPULOWERING_H
#define MOE_CONVERSION_KERNTOLLVM_GPULOWERING_H

#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/KernelGen/Builder/Builder.h"

namespace moe {

/// Two to the power of an f32, in one instruction.
using Exp2 = llvm::function_ref<gen::Val(gen::Val)>;

/// Replaces the mathematics that a GPU's back end cannot select. An op or a
/// kernel that the target cannot run is an error.
mlir::LogicalResult prepareForGpu(mlir::ModuleOp kernels, const Target &target,
                                  Exp2 exp2);

/// A vendor's spelling of kernels. Each function emits with `gen::builder()`.
struct GpuSpelling {
  Exp2 exp2;
  /// The values that replace the op's results; nothing for an op that stays.
  llvm::function_ref<std::optional<Values>(mlir::Operation *)> lower;
  llvm::function_ref<void(mlir::func::FuncOp)> markAsKernel;
};

/// Prepares the kernels, and replaces their `kern` ops for LLVM.
mlir::LogicalResult spellForGpu(mlir::ModuleOp kernels, const Target &target,
                                const GpuSpelling &spelling);

} // namespace moe

#endif // MOE_CONVERSION_KERNTOLLVM_GPULOWERING_H
