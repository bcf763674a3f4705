// Checkpoints keep codes, scales and zero points in separate tensors. Their
// readers gather them, bit for bit, into these blocks. A scale that covers more
// than a block is repeated.

#include "Describe.h"

namespace moe::describe {

/// An f32 scale, then the elements.
static Format scaledE4M3(std::string_view name, int size) {
  return {.name = name,
          .ggmlType = noGgmlType,
          .blockSize = size,
          .blockBytes = 4 + size,
          .elementBits = 8,
          .element = {Expr::byte(4 + Expr::index()), Encoding::E4M3, 1},
          .scale = {{littleEndian(0, 4), Encoding::F32, size}}};
}

static Format blockScaledE4M3() {
  Format format = scaledE4M3("e4m3_b128", 128);
  format.rowwiseName = "e4m3_g128";
  return format;
}

static Format scaledInt8(std::string_view name, int size) {
  Format format = scaledE4M3(name, size);
  format.element = code(Expr::byte(4 + Expr::index()));
  format.zeroPoint = 128;
  return format;
}

/// A 16-bit scale, a zero point in one byte, a spare byte, then the codes with
/// the even elements in the low nibbles.
static Format int4(std::string_view name, int size, Encoding scale) {
  return {.name = name,
          .ggmlType = noGgmlType,
          .blockSize = size,
          .blockBytes = 4 + size / 2,
          .elementBits = 4,
          .element = code(packed(4, 4, 1)),
          .scale = {{littleEndian(0, 2), scale, size}},
          .zero = int8(Expr::byte(2), size)};
}

std::vector<Format> checkpointFormats() {
  return {scaledE4M3("e4m3_g32", 32),
          scaledE4M3("e4m3_g128", 128),
          blockScaledE4M3(),
          int4("int4_g32_f16", 32, Encoding::F16),
          int4("int4_g128_f16", 128, Encoding::F16),
          int4("int4_g32_bf16", 32, Encoding::BF16),
          int4("int4_g128_bf16", 128, Encoding::BF16),
          scaledInt8("int8_g32", 32),
          scaledInt8("int8_g128", 128)};
}

} // namespace moe::describe
