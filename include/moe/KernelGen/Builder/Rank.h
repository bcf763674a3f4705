// Ranks are i32 in the order of their floats.

#ifndef MOE_KERNELGEN_BUILDER_RANK_H
#define MOE_KERNELGEN_BUILDER_RANK_H

#include "moe/KernelGen/Builder/Value.h"

namespace moe::gen {

/// NaN ranks below every number, and what may not be chosen ranks below NaN.
constexpr int32_t excludedRank = INT32_MIN;
constexpr int32_t nanRank = excludedRank + 1;

inline Val flipNegative(Val bits) {
  return select(bits < 0, bits ^ INT32_MAX, bits);
}

inline Val rankOf(Val key) {
  // Both zeros rank alike. Some drivers would fold that away in floats.
  Val bits = bitcast(key, i32());
  Val rank = flipNegative(select(bits == INT32_MIN, 0, bits));
  return select(key != key, nanRank, rank);
}

inline Val keyOf(Val rank) { return bitcast(flipNegative(rank), f32()); }

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_RANK_H
