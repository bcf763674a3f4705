// Packs buffers with known lifetimes into one address range.

#ifndef MOE_LIB_DIALECT_PLAN_LAYOUT_H
#define MOE_LIB_DIALECT_PLAN_LAYOUT_H

#include "moe/Dialect/Plan/Sizes.h"

#include <optional>
#include <span>
#include <vector>

namespace moe::plan {

struct TokenRange {
  int64_t min;
  int64_t max;
};

/// A buffer that is live from launch `first` to launch `last`, both included.
struct Lifetime {
  Affine size;
  int64_t first;
  int64_t last;
};

struct Layout {
  std::vector<Affine> offsets;
  /// The end of the highest buffer at the two ends of the token range.
  int64_t bytesAtMin = 0;
  int64_t bytesAtMax = 0;
};

/// Buffers that are live together are disjoint for every T in `tokens`. Takes
/// O(n log n) time, and fails only if 64 bits are not enough.
std::optional<Layout> layOut(std::span<const Lifetime> buffers,
                             TokenRange tokens, int64_t alignment);

} // namespace moe::plan

#endif // MOE_LIB_DIALECT_PLAN_LAYOUT_H
