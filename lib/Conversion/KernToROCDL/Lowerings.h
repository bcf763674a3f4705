// The parts of `--kern-to-rocdl`.

#ifndef MOE_LIB_CONVERSION_KERNTOROCDL_LOWERINGS_H
#define MOE_LIB_CONVERSION_KERNTOROCDL_LOWERINGS_H

#include "moe/Conversion/KernToLLVM/GpuLowering.h"

namespace moe {

/// Shuffles, votes and barriers. Nothing for other ops.
std::optional<Values> lowerWaveOp(mlir::Operation *op, int waveSize);

Values lowerAmdMma(kern::MmaOp op, const Target &target);

} // namespace moe

#endif // MOE_LIB_CONVERSION_KERNTOROCDL_LOWERINGS_H
