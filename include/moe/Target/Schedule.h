// The choices that change a GPU layer's speed and not what it computes.

#ifndef MOE_TARGET_SCHEDULE_H
#define MOE_TARGET_SCHEDULE_H

#include <cstdint>

namespace moe {

/// A zero leaves the choice to the cost model.
struct Schedule {
  /// The longest batch that takes the matvec rather than the GEMM.
  int64_t matvecTokens = 0;
  /// The matvec splits its rows' depth until it has this many warps.
  int64_t matvecWarps = 0;
  /// The most rows of an expert in one tile of the GEMM: a multiple of 16. It
  /// is lowered to what registers and shared memory allow.
  int64_t tileHeight = 0;
  /// One schedule for every T, so that a token's bits do not depend on others.
  bool batchInvariant = false;
};

} // namespace moe

#endif // MOE_TARGET_SCHEDULE_H
