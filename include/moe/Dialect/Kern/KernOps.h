#ifndef MOE_DIALECT_KERN_KERNOPS_H
#define MOE_DIALECT_KERN_KERNOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include "moe/Dialect/Kern/KernDialect.h.inc"

#define GET_OP_CLASSES
#include "moe/Dialect/Kern/KernOps.h.inc"

namespace moe::kern {

/// An i32 on a kernel: a multiprocessor need hold only this many of its blocks,
/// so each may have that share of the registers.
inline constexpr llvm::StringLiteral residentBlocksName =
    "kern.resident_blocks";

/// What the runtime must know to launch a kernel; kept in its attributes.
struct LaunchFacts {
  int threads = 1;
  int sharedBytes = 0;
  /// The kernel loops over its work, so one block a multiprocessor is enough.
  bool persistent = false;
};

/// Every kernel has a `kern.await_predecessor`, so all may be launched early.
bool isKernel(mlir::func::FuncOp function);
LaunchFacts getLaunchFacts(mlir::Operation *kernel);
void setLaunchFacts(mlir::Operation *kernel, const LaunchFacts &facts);

} // namespace moe::kern

#endif // MOE_DIALECT_KERN_KERNOPS_H
