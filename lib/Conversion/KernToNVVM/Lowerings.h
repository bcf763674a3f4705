// The parts of `--kern-to-nvvm`.

#ifndef MOE_LIB_CONVERSION_KERNTONVVM_LOWERINGS_H
#define MOE_LIB_CONVERSION_KERNTONVVM_LOWERINGS_H

#include "moe/Conversion/KernToLLVM/GpuLowering.h"

namespace moe {

Values lowerMma(kern::MmaOp op, const Target &target);
Values lowerIntegerMma(kern::IntegerMmaOp op);
Values lowerWarpgroupMma(kern::WarpgroupMmaOp op);

/// Hopper's barriers, bulk copies and clusters. Nothing for other ops.
std::optional<Values> lowerWarpgroupOp(mlir::Operation *op);

} // namespace moe

#endif // MOE_LIB_CONVERSION_KERNTONVVM_LOWERINGS_H
