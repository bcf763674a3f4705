#ifndef MOE_SUPPORT_GRID_H
#define MOE_SUPPORT_GRID_H

#include <cstdint>

namespace moe {

/// A launch's `ceil(tokens * perToken / divisor) * multiplier + fixed` blocks,
/// or INT64_MAX if there are more. The divisor is not zero.
inline int64_t countBlocks(uint64_t tokens, uint32_t perToken, uint32_t divisor,
                           uint32_t multiplier, uint32_t fixed) {
  using Wide = unsigned __int128;
  Wide groups = (Wide(tokens) * perToken + divisor - 1) / divisor;
  Wide blocks = groups * multiplier + fixed;
  return blocks > INT64_MAX ? INT64_MAX : int64_t(blocks);
}

} // namespace moe

#endif // MOE_SUPPORT_GRID_H
