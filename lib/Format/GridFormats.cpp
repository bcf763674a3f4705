// In the IQ1 to IQ3 formats an index picks the magnitudes of 8 or 4 elements
// from a grid. An element's code here is its magnitude's number and its sign.

#include "Describe.h"
#include "Grids.h"

#include <bit>

namespace moe::describe {

static const Expr &element() {
  static const Expr index = Expr::index();
  return index;
}

/// Derives the format's elements from its grid.
static Format onGrid(Format format, const PointGrid &grid) {
  int width = grid.coordinateBits();
  int coordinates = grid.point.period;
  Expr magnitude = (Expr::lookUp(grid.points, grid.point.bits, coordinates) >>
                    (element() % coordinates * width)) &
                   ((1 << width) - 1);
  format.elementBits = width + 1;
  format.element = code(magnitude | (grid.sign->bits << width));
  format.grid = grid;
  return format;
}

static Field point(const Expr &index, int width, int coordinates) {
  return {index, Encoding::Code, coordinates, width};
}

static Field sign(const Expr &bit, int period = 1) {
  return {bit, Encoding::Code, period, 1};
}

/// The element's sign among eight, of which `seven` holds all but the last. The
/// number of negative ones is even.
static Field evenSign(const Expr &seven) {
  static constexpr auto withParity = [] {
    std::array<uint16_t, 128> signs{};
    for (unsigned i = 0; i < signs.size(); ++i)
      signs[i] = i | (std::popcount(i) % 2 << 7);
    return signs;
  }();
  return sign((Expr::lookUp(withParity, seven & 127, 8) >> (element() % 8)) &
              1);
}

static Field oddFactor(const Expr &half, int width, int period) {
  return narrow(half, width, period, 1, 2);
}

/// A 32-bit word with four groups of seven signs, and a scale on top.
static Field signInWord(const Expr &offset) {
  return evenSign(littleEndian(offset, 4) >> (element() % 32 / 8 * 7));
}

static Field scaleInWord(const Expr &offset) {
  return oddFactor(bits(offset + 3, 4, 4), 4, 32);
}

static std::vector<int8_t> withNegatives(std::vector<int8_t> levels) {
  for (size_t i = 0, count = levels.size(); i < count; ++i)
    levels.push_back(static_cast<int8_t>(-levels[i]));
  return levels;
}

/// IQ1_M spreads its f16 scale over the top nibbles of four 16-bit words.
static Field spreadHalf(int offset) {
  Expr value = 0;
  for (int word = 0; word < 4; ++word)
    value = value | (bits(offset + 2 * word + 1, 4, 4) << (4 * word));
  return {value, Encoding::F16, 256};
}

std::vector<Format> gridFormats() {
  const Expr &i = element();
  Expr group = i / 32;
  Expr octet = i / 8;
  // In eighths: -1, 0 or 1, and an eighth more or less.
  std::vector<int8_t> iq1Levels = {-7, 1, 9, 0, -9, -1, 7, 0};
  std::vector<int8_t> iq2Levels = withNegatives({8, 25, 43, 0});
  Expr iq1sWord = littleEndian(34 + 2 * group, 2);
  Expr iq1mNibble = packed(32, 4, 1, octet);
  Expr iq2xsWord = littleEndian(2 + 2 * octet, 2);
  // clang-format off
  return {
    onGrid({.name = "iq1_s", .ggmlType = 19, .blockSize = 256, .blockBytes = 50,
            .codebook = iq1Levels,
            .scale = {half(0, 256), oddFactor((iq1sWord >> 12) & 7, 3, 32)},
            .unit = 0.125F},
           {iq1Grid,
            point(Expr::byte(2 + octet) |
                  (((iq1sWord >> (octet % 4 * 3)) & 7) << 8), 11, 8),
            sign(iq1sWord >> 15, 32)}),
    onGrid({.name = "iq1_m", .ggmlType = 29, .blockSize = 256, .blockBytes = 56,
            .codebook = iq1Levels,
            .scale = {spreadHalf(48),
                      oddFactor((littleEndian(48 + i / 64 * 2, 2) >>
                                 (i / 16 % 4 * 3)) & 7, 3, 16)},
            .unit = 0.125F},
           {iq1Grid, point(Expr::byte(octet) | ((iq1mNibble & 7) << 8), 11, 8),
            sign(iq1mNibble >> 3, 8)}),
    onGrid({.name = "iq2_xxs", .ggmlType = 16, .blockSize = 256,
            .blockBytes = 66, .codebook = iq2Levels,
            .scale = {half(0, 256), scaleInWord(6 + 8 * group)}, .unit = 0.125F},
           {iq2xxsGrid, point(Expr::byte(2 + 8 * group + octet % 4), 8, 8),
            signInWord(6 + 8 * group), /*hasEvenSigns=*/true}),
    onGrid({.name = "iq2_xs", .ggmlType = 17, .blockSize = 256,
            .blockBytes = 74, .codebook = iq2Levels,
            .scale = {half(0, 256), oddFactor(packed(66, 4, 1, i / 16), 4, 16)},
            .unit = 0.125F},
           {iq2xsGrid, point(iq2xsWord & 511, 9, 8), evenSign(iq2xsWord >> 9),
            /*hasEvenSigns=*/true}),
    onGrid({.name = "iq2_s", .ggmlType = 22, .blockSize = 256, .blockBytes = 82,
            .codebook = iq2Levels,
            .scale = {half(0, 256), oddFactor(packed(74, 4, 1, i / 16), 4, 16)},
            .unit = 0.125F},
           {iq2sGrid,
            point(Expr::byte(2 + octet) | (packed(66, 2, 1, octet) << 8), 10, 8),
            sign(packed(34, 1, 1))}),
    onGrid({.name = "iq3_xxs", .ggmlType = 18, .blockSize = 256,
            .blockBytes = 98,
            .codebook = withNegatives({4, 12, 20, 28, 36, 44, 52, 62}),
            .scale = {half(0, 256), scaleInWord(66 + 4 * group)}, .unit = 0.25F},
           {iq3xxsGrid, point(Expr::byte(2 + i / 4), 8, 4),
            signInWord(66 + 4 * group), /*hasEvenSigns=*/true}),
    onGrid({.name = "iq3_s", .ggmlType = 21, .blockSize = 256,
            .blockBytes = 110,
            .codebook = withNegatives({1, 3, 5, 7, 9, 11, 13, 15}),
            .scale = {half(0, 256), oddFactor(packed(106, 4, 1, group), 4, 32)}},
           {iq3sGrid,
            point(Expr::byte(2 + i / 4) | (packed(66, 1, 1, i / 4) << 8), 9, 4),
            sign(packed(74, 1, 1))}),
  };
  // clang-format on
}

} // namespace moe::describe
