// The block layouts are those of ggml's `block_*` structs.

#include "Describe.h"

#include <array>

namespace moe::describe {

/// A two's complement byte as a code with zero point 128.
static Expr biasedByte(const Expr &offset) {
  return (Expr::byte(offset) + 128) & 255;
}

static Format floats(std::string_view name, uint32_t ggmlType, int bytes,
                     Encoding encoding) {
  Field element{littleEndian(0, bytes), encoding, 1};
  return {name, ggmlType, 1, bytes, 8 * bytes, element};
}

/// The 6-bit scales (`which` 0) or minimums (1) of Q4_K and Q5_K.
static Field sixBitFactor(int which) {
  Expr group = Expr::index() / 32;
  Expr first = 4 + 4 * which + group % 4;
  Expr split = bits(12 + group % 4, 4 * which, 4) | (bits(first, 6, 2) << 4);
  return narrow(choose(group < 4, bits(first, 0, 6), split), 6, 32);
}

/// TQ1_0 keeps five base-3 digits in a byte, as a fraction of 256.
static Expr ternaryDigit(const Expr &i) {
  static constexpr std::array<uint16_t, 5> powers = {1, 3, 9, 27, 81};
  Expr offset =
      choose(i < 160, i % 32, choose(i < 240, 32 + i % 16, 48 + i % 4));
  Expr place =
      choose(i < 160, i / 32, choose(i < 240, i / 16 - 10, i / 4 - 60));
  Expr fraction = (Expr::byte(offset) * Expr::lookUp(powers, place, 4)) & 255;
  return (fraction * 3) >> 8;
}

/// Eight digits are a number of 13 bits.
static PointGrid ternaryGrid() {
  static constexpr auto points = [] {
    std::array<uint16_t, 6561> all{};
    for (unsigned number = 1; number < all.size(); ++number)
      all[number] = all[number / 3] << 2 | number % 3;
    return all;
  }();
  Expr number = 0;
  for (int place = 7; place >= 0; --place)
    number = 3 * number + ternaryDigit(Expr::index() / 8 * 8 + place);
  return {points, {number, Encoding::Code, 8, 13}};
}

std::vector<Format> scalarFormats() {
  Expr i = Expr::index();
  std::vector<int8_t> nonLinear = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};
  std::vector<int8_t> doubledE2M1 = {0, 1,  2,  3,  4,  6,  8,  12,
                                     0, -1, -2, -3, -4, -6, -8, -12};
  // clang-format off
  return {
    floats("f32", 0, 4, Encoding::F32),
    floats("f16", 1, 2, Encoding::F16),
    floats("bf16", 30, 2, Encoding::BF16),
    // ggml's blocks have one element; kernels want groups that share a scale.
    {.name = "f8_e4m3", .ggmlType = 43, .blockSize = 32, .blockBytes = 32,
     .elementBits = 8, .element = {Expr::byte(i), Encoding::E4M3, 1},
     .scale = {narrow(0, 0, 32, 1)}},
    {.name = "q4_0", .ggmlType = 2, .blockSize = 32, .blockBytes = 18,
     .elementBits = 4, .element = code(packed(2, 4, 16)), .zeroPoint = 8,
     .scale = {half(0, 32)}},
    {.name = "q4_1", .ggmlType = 3, .blockSize = 32, .blockBytes = 20,
     .elementBits = 4, .element = code(packed(4, 4, 16)),
     .scale = {half(0, 32)}, .offset = {half(2, 32)}, .offsetSign = 1},
    {.name = "q5_0", .ggmlType = 6, .blockSize = 32, .blockBytes = 22,
     .elementBits = 5,
     .element = code(packed(6, 4, 16) | (packed(2, 1, 1) << 4)),
     .zeroPoint = 16, .scale = {half(0, 32)}},
    {.name = "q5_1", .ggmlType = 7, .blockSize = 32, .blockBytes = 24,
     .elementBits = 5,
     .element = code(packed(8, 4, 16) | (packed(4, 1, 1) << 4)),
     .scale = {half(0, 32)}, .offset = {half(2, 32)}, .offsetSign = 1},
    {.name = "q8_0", .ggmlType = 8, .blockSize = 32, .blockBytes = 34,
     .elementBits = 8, .element = code(biasedByte(2 + i)), .zeroPoint = 128,
     .scale = {half(0, 32)}},
    {.name = "q2_k", .ggmlType = 10, .blockSize = 256, .blockBytes = 84,
     .elementBits = 2, .element = code(packed(16, 2, 32)),
     .scale = {half(80, 256), narrow(bits(i / 16, 0, 4), 4, 16)},
     .offset = {half(82, 256), narrow(bits(i / 16, 4, 4), 4, 16)}},
    {.name = "q3_k", .ggmlType = 11, .blockSize = 256, .blockBytes = 110,
     .elementBits = 3,
     .element = code(packed(32, 2, 32) | (packed(0, 1, 32) << 2)),
     .zeroPoint = 4,
     .scale = {half(108, 256),
               narrow(packed(96, 4, 8, i / 16) |
                      (packed(104, 2, 4, i / 16) << 4), 6, 16, -32)}},
    {.name = "q4_k", .ggmlType = 12, .blockSize = 256, .blockBytes = 144,
     .elementBits = 4, .element = code(packed(16, 4, 32)),
     .scale = {half(0, 256), sixBitFactor(0)},
     .offset = {half(2, 256), sixBitFactor(1)}},
    {.name = "q5_k", .ggmlType = 13, .blockSize = 256, .blockBytes = 176,
     .elementBits = 5,
     .element = code(packed(48, 4, 32) | (packed(16, 1, 32) << 4)),
     .scale = {half(0, 256), sixBitFactor(0)},
     .offset = {half(2, 256), sixBitFactor(1)}},
    {.name = "q6_k", .ggmlType = 14, .blockSize = 256, .blockBytes = 210,
     .elementBits = 6,
     .element = code(packed(0, 4, 64) | (packed(128, 2, 32) << 4)),
     .zeroPoint = 32,
     .scale = {half(208, 256), int8(Expr::byte(192 + i / 16), 16)}},
    {.name = "iq4_nl", .ggmlType = 20, .blockSize = 32, .blockBytes = 18,
     .elementBits = 4, .element = code(packed(2, 4, 16)),
     .codebook = nonLinear, .scale = {half(0, 32)}},
    {.name = "iq4_xs", .ggmlType = 23, .blockSize = 256, .blockBytes = 136,
     .elementBits = 4, .element = code(packed(8, 4, 16)),
     .codebook = nonLinear,
     .scale = {half(0, 256),
               narrow(packed(4, 4, 1, i / 32) |
                      (packed(2, 2, 1, i / 32) << 4), 6, 32, -32)}},
    {.name = "mxfp4", .ggmlType = 39, .blockSize = 32, .blockBytes = 17,
     .elementBits = 4, .element = code(packed(1, 4, 16)),
     .codebook = doubledE2M1,
     .scale = {{Expr::byte(0), Encoding::HalfE8M0, 32}}},
    {.name = "nvfp4", .ggmlType = 40, .blockSize = 64, .blockBytes = 36,
     .elementBits = 4, .element = code(packed(4, 4, 8)),
     .codebook = doubledE2M1,
     .scale = {{Expr::byte(i / 16), Encoding::HalfUE4M3, 16}}},
    {.name = "tq1_0", .ggmlType = 34, .blockSize = 256, .blockBytes = 54,
     .elementBits = 2, .element = code(ternaryDigit(i)), .zeroPoint = 1,
     .scale = {half(52, 256)}, .grid = ternaryGrid()},
    {.name = "tq2_0", .ggmlType = 35, .blockSize = 256, .blockBytes = 66,
     .elementBits = 2, .element = code(packed(0, 2, 32)), .zeroPoint = 1,
     .scale = {half(64, 256)}},
    {.name = "q1_0", .ggmlType = 41, .blockSize = 128, .blockBytes = 18,
     .elementBits = 1, .element = code(packed(2, 1, 1)), .codebook = {-1, 1},
     .scale = {half(0, 128)}},
    {.name = "q2_0", .ggmlType = 42, .blockSize = 64, .blockBytes = 18,
     .elementBits = 2, .element = code(packed(2, 2, 1)), .zeroPoint = 1,
     .scale = {half(0, 64)}},
  };
  // clang-format on
}

} // namespace moe::describe
