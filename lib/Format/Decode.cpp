#include "moe/Format/Format.h"
#include "moe/Format/Rotation.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace moe {

static float halfToFloat(uint32_t bits) {
  uint32_t sign = (bits & 0x8000) << 16;
  uint32_t magnitude = (bits & 0x7fff) << 13;
  if ((bits & 0x7c00) == 0x7c00)
    return std::bit_cast<float>(sign | 0x7f800000 | magnitude);
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

static float e4m3Magnitude(uint32_t bits) {
  return std::bit_cast<float>((bits & 0x7f) << 20) * 0x1p120F;
}

static float read(const Field &field, int index, const uint8_t *block) {
  auto bits = static_cast<uint32_t>(field.bits.evaluate(index, block));
  switch (field.encoding) {
  case Encoding::Code:
    return static_cast<float>(bits);
  case Encoding::Int8:
    return static_cast<int8_t>(bits);
  case Encoding::HalfE8M0:
    return std::ldexp(1.0F, static_cast<int>(bits) - 128);
  case Encoding::E4M3:
    if ((bits & 0x7f) == 0x7f)
      return std::nanf("");
    return bits & 0x80 ? -e4m3Magnitude(bits) : e4m3Magnitude(bits);
  case Encoding::HalfUE4M3:
    return bits == 0x7f ? 0 : e4m3Magnitude(bits) / 2;
  case Encoding::F16:
    return halfToFloat(bits);
  case Encoding::BF16:
    return std::bit_cast<float>(bits << 16);
  case Encoding::F32:
    return std::bit_cast<float>(bits);
  }
  return 0;
}

static float product(std::span<const Field> factors, int index,
                     const uint8_t *block) {
  float result = 1;
  for (const Field &factor : factors)
    result *= read(factor, index, block);
  return result;
}

static float levelAt(const Format &format, int index, const uint8_t *block) {
  if (format.element.encoding != Encoding::Code)
    return read(format.element, index, block);
  int code = format.element.bits.evaluate(index, block);
  return format.exactLevels.empty() ? static_cast<float>(format.level(code))
                                    : format.exactLevels[code];
}

static void decodeCodes(const Format &format, const uint8_t *block,
                        float *values) {
  int period = format.blockSize;
  for (const auto *factors : {&format.scale, &format.offset})
    for (const Field &factor : *factors)
      period = std::min(period, factor.period);

  float unit = format.exactLevels.empty() ? format.unit : 1;
  for (int group = 0; group < format.blockSize; group += period) {
    float scale = unit * product(format.scale, group, block);
    float zero = format.zero ? read(*format.zero, group, block) : 0;
    float offset = static_cast<float>(format.offsetSign) *
                   product(format.offset, group, block);
    for (int i = group; i < group + period; ++i) {
      values[i] = scale * (levelAt(format, i, block) - zero);
      if (!format.offset.empty())
        values[i] += offset;
    }
  }
  if (!format.isRotated)
    return;
  Rotation::butterflies(values);
  for (int i = 0; i < Rotation::size; ++i)
    values[i] *= static_cast<float>(Rotation::signOf(i));
}

void Format::decode(const uint8_t *blocks, std::span<float> values) const {
  for (size_t i = 0; i < values.size(); i += blockSize, blocks += blockBytes) {
    if (isQuantized())
      decodeCodes(*this, blocks, &values[i]);
    else
      values[i] = read(element, 0, blocks);
  }
}

} // namespace moe
