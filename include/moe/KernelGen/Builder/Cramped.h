// Keeps a driver from holding values longer than few registers allow.

#ifndef MOE_KERNELGEN_BUILDER_CRAMPED_H
#define MOE_KERNELGEN_BUILDER_CRAMPED_H

#include "moe/KernelGen/Builder/Value.h"
#include "moe/Target/Target.h"

namespace moe::gen {

/// Registers are too few to hold anything ahead of its use.
inline bool isCramped(const Target &target) {
  return target.registersPerThread <= 128;
}

/// A zero that a driver must compute from `small`, which is below 2^24. It can
/// neither hoist what depends on it, nor share that with another of 8 variants.
inline Val hiddenZero(Val small, int variant = 0) {
  return small >> (31 - variant);
}

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_CRAMPED_H
