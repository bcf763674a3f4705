// The policy of a GPU's cache: evict the expert whose next use is thought to be
// farthest away. Kernels emit this arithmetic, and moe-bench evaluates it.

#ifndef MOE_TARGET_CACHEPOLICY_H
#define MOE_TARGET_CACHEPOLICY_H

#include <algorithm>
#include <cstdint>

namespace moe {

/// How often tokens have chosen an expert, as two moving averages. `Int` is a
/// 64-bit integer, or a kernel's value of that type.
template <typename Int>
struct Popularity {
  static constexpr int64_t always = 1 << 20;
  /// These two keep a wait within 2^29 runs.
  static constexpr int64_t leastChance = 1 << 6;
  static constexpr int64_t longestPeriod = 1 << 15;

  Int recent = 0;
  Int lasting = 0;

  /// A batch weighs as much as one token, so that a prompt, which uses nearly
  /// every expert, does not sweep the cache.
  Popularity afterRun(Int rows, Int tokens) const {
    using std::min;
    Int share = min(rows, tokens) * always / tokens;
    return {(recent + share) / 2, (lasting * 47 + share) / 48};
  }

  /// The runs of all layers until the next use, if its own layer has one in
  /// every `period`.
  Int expectWait(Int period) const {
    using std::max, std::min;
    Int chance = max((recent + lasting * 3) / 4, Int(leastChance));
    return min(period, Int(longestPeriod)) * always / chance;
  }
};

} // namespace moe

#endif // MOE_TARGET_CACHEPOLICY_H
