// What the lowerings for NVIDIA and AMD share.

#ifndef MOE_CONVERSION_KERNTOLLVM_GPULOWERING_H
#define MOE_CONVERSION_KERNTOLLVM_GPULOWERING_H

#include "moe/KernelGen/Value.h"
#include "moe/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace moe {

using Values = llvm::SmallVector<mlir::Value>;

/// A vendor's spelling of kernels. Each function emits with `gen::builder()`,
/// and may ask `gen::target()`.
struct GpuSpelling {
  Target::Family family;
  /// Two to the power of an f32, in one instruction.
  llvm::function_ref<gen::Val(gen::Val)> exp2;
  /// The values that replace the op's results; nothing for an op that stays.
  llvm::function_ref<std::optional<Values>(mlir::Operation *)> lower;
  llvm::function_ref<void(mlir::func::FuncOp)> markAsKernel;
};

/// Replaces `kern` ops, and the mathematics that a GPU's back end cannot
/// select. An op or a kernel that the target cannot run is an error.
mlir::LogicalResult spellForGpu(mlir::ModuleOp kernels,
                                llvm::StringRef targetName,
                                const GpuSpelling &spelling);

/// An intrinsic that has no op.
mlir::Value callIntrinsic(mlir::Type result, llvm::StringRef name,
                          llvm::ArrayRef<gen::Val> operands);
mlir::Value assembly(mlir::Type result, mlir::ValueRange operands,
                     llvm::StringRef text, llvm::StringRef constraints);

} // namespace moe

#endif // MOE_CONVERSION_KERNTOLLVM_GPULOWERING_H
