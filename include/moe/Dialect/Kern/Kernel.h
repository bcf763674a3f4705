// What can be asked of a whole kernel.

#ifndef MOE_DIALECT_KERN_KERNEL_H
#define MOE_DIALECT_KERN_KERNEL_H

#include "moe/Dialect/Kern/KernOps.h"

namespace moe::kern {

/// Of a module that `--kern-to-spirv` has lowered: the bytes of its tables.
constexpr llvm::StringLiteral tablesAttrName = "kern.tables";
constexpr llvm::StringLiteral tensorMapAttrName = "kern.tensor_map";

/// A kernel's attributes, which the dialect's description explains.
struct LaunchFacts {
  int threads = 1;
  int sharedBytes = 0;
  bool persistent = false;
  /// Zero leaves it to the assembler.
  int residentBlocks = 0;
  int clusterBlocks = 1;
};

bool isKernel(mlir::func::FuncOp function);
LaunchFacts getLaunchFacts(mlir::Operation *kernel);
void setLaunchFacts(mlir::Operation *kernel, const LaunchFacts &facts);

/// A dimension of an operand's `kern.tensor_map`.
struct Dimension {
  int64_t extent;
  int64_t strideBytes;
  int64_t box;
  int64_t extentPerToken = 0;
};
/// Empty for a plain pointer.
llvm::SmallVector<Dimension, 4> getTensorMap(mlir::func::FuncOp kernel,
                                             unsigned operand);
void setTensorMap(mlir::func::FuncOp kernel, unsigned operand,
                  llvm::ArrayRef<Dimension> dimensions);

/// Whether the kernel has a `kern.await_predecessor`. Only then may it start
/// before the previous launch has ended.
bool awaitsPredecessor(mlir::func::FuncOp kernel);

/// Moves the body to a new function, and leaves a declaration with its facts.
mlir::func::FuncOp takeBody(mlir::func::FuncOp kernel);

/// An op that may touch an operand before the previous launch has ended.
struct EarlyAccess {
  mlir::Operation *op;
  unsigned operand;
  bool onlyReads;
};
llvm::SmallVector<EarlyAccess> findEarlyAccesses(mlir::func::FuncOp kernel);

} // namespace moe::kern

#endif // MOE_DIALECT_KERN_KERNEL_H
