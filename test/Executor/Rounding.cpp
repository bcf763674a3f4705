#include "Rounding.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <immintrin.h>

namespace moe::executor {

/// Rounds to odd, after which a second rounding is still correct.
static float narrow(double value) {
  auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value))
    return nearest;
  bool isTooLarge = std::abs(nearest) > std::abs(value);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - isTooLarge) |
                              1);
}

float roundFloatToBf16(float value) {
  auto bits = std::bit_cast<uint32_t>(value);
  bits = std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  return std::bit_cast<float>(bits);
}

float roundDoubleToBf16(double value) {
  return roundFloatToBf16(narrow(value));
}

float roundDoubleToF16(double value) {
  return _mm_cvtss_f32(_mm_castsi128_ps(
      _mm_cvtps_ph(_mm_set_ss(narrow(value)), _MM_FROUND_TO_NEAREST_INT)));
}

} // namespace moe::executor
