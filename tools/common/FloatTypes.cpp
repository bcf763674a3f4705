#include "FloatTypes.h"

#include <bit>
#include <cmath>

using namespace moe;

static uint16_t narrow(bool isF16, float value) {
  if (isF16)
    return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  constexpr uint16_t quietBit = 0x40;
  auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value))
    return bits >> 16 | quietBit;
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static float widen(bool isF16, uint16_t bits) {
  return isF16 ? static_cast<float>(std::bit_cast<_Float16>(bits))
               : std::bit_cast<float>(uint32_t(bits) << 16);
}

Result<Bytes> moe::encodeFloats(std::string_view type,
                                std::span<const float> values) {
  if (type == "f32")
    return toBytes(values);
  bool isF16 = type == "f16";
  std::vector<uint16_t> halves(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    halves[i] = narrow(isF16, values[i]);
    if (std::isfinite(values[i]) && std::isinf(widen(isF16, halves[i])))
      return makeError("the value ", values[i], " does not fit ", type);
  }
  return toBytes<uint16_t>(halves);
}

std::vector<float> moe::decodeFloats(std::string_view type,
                                     const Bytes &bytes) {
  if (type == "f32")
    return fromBytes<float>(bytes);
  bool isF16 = type == "f16";
  std::vector<float> values;
  for (uint16_t bits : fromBytes<uint16_t>(bytes))
    values.push_back(widen(isF16, bits));
  return values;
}
