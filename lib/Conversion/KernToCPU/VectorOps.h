#ifndef MOE_LIB_CONVERSION_KERNTOCPU_VECTOROPS_H
#define MOE_LIB_CONVERSION_KERNTOCPU_VECTOROPS_H

#include "moe/Conversion/KernToLLVM/KernToLLVM.h"

namespace moe {

/// Replaces the ops on whole registers with the instruction set's intrinsics.
mlir::LogicalResult lowerCpuVectorOps(mlir::ModuleOp kernels,
                                      const Target &target);

} // namespace moe

#endif // MOE_LIB_CONVERSION_KERNTOCPU_VECTOROPS_H
