#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {

static constexpr int mantissaBits = 23;
static constexpr int exponentBias = 127;

Val largestMagnitude(Val values) {
  Val bits = bitcast(convert(values, f32()), vectorOf(values.lanes(), i32())) &
             0x7fffffff;
  Val largest = bits[0];
  for (int lane = 1; lane < bits.lanes(); ++lane)
    largest = max(largest, bits[lane]);
  return largest;
}

Val rootFor(Val magnitude) {
  // With the exponent field e, a magnitude is below 2^(e-126).
  constexpr int halfExcess = (126 + 15) / 2;
  // A smaller root's shrink would overflow.
  constexpr int leastExponent = -63;
  Val exponent =
      max((magnitude >> (mantissaBits + 1)) - halfExcess, leastExponent);
  return bitcast((exponent + exponentBias) << mantissaBits, f32());
}

Val fitsUsualRoot(Val magnitude) {
  Val root = rootFor(magnitude);
  return (magnitude == 0) | ((root <= usualRoot) & (root >= usualRoot / 512));
}

Val shrinkFor(Val root) {
  constexpr uint32_t one = uint32_t{exponentBias} << mantissaBits;
  return bitcast(3 * one - 2 * bitcast(root, i32()), f32());
}

} // namespace moe::gen
