// The orthogonal transform of a rotated format's blocks: signs, and then Walsh
// and Hadamard's.

#ifndef MOE_FORMAT_ROTATION_H
#define MOE_FORMAT_ROTATION_H

#include <cstdint>
#include <numbers>

namespace moe {

struct Rotation {
  static constexpr int size = 32;

  /// With the norm.
  static constexpr double signOf(int element) {
    constexpr uint32_t negatives = 0x696B4B4A;
    return (negatives >> element & 1 ? -1 : 1) * std::numbers::sqrt2 / 8;
  }

  /// `Number` is a float, or a kernel's value.
  template <typename Number>
  static void butterflies(Number *block) {
    for (int distance = 1; distance < size; distance *= 2)
      for (int low = 0; low < size; ++low)
        if (!(low & distance)) {
          Number difference = block[low] - block[low + distance];
          block[low] = block[low] + block[low + distance];
          block[low + distance] = difference;
        }
  }
};

} // namespace moe

#endif // MOE_FORMAT_ROTATION_H
