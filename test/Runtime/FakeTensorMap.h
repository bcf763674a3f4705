// What the fake driver keeps in the 128 opaque bytes of a `CUtensorMap`.

#ifndef MOE_TEST_RUNTIME_FAKETENSORMAP_H
#define MOE_TEST_RUNTIME_FAKETENSORMAP_H

#include <cstdint>

namespace fake {

/// Of 16-bit elements, with the 128-byte swizzle.
struct TensorMap {
  static constexpr uint32_t maxRank = 5;

  uint64_t address;
  uint64_t strides[maxRank];
  uint32_t extents[maxRank];
  uint32_t box[maxRank];
  uint32_t rank;
};

} // namespace fake

#endif // MOE_TEST_RUNTIME_FAKETENSORMAP_H
