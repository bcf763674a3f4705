// Decodes weights one at a time, to f32.

#include "moe/KernelGen/Encodings/Fragment.h"

#include "moe/KernelGen/Encodings/RowScale.h"

#include <cmath>

namespace moe::gen {

/// In f32. A float is multiplied by its row's shrink.
Val TileFragments::weightAt(int strand, int column) {
  const Format &format = *layout->format;
  if (!format.isQuantized()) {
    Val value = floatAt(strand, column);
    if (!largest.empty())
      largest[strand] = max(largest[strand], largestMagnitude(value));
    return shrunk(strand, value);
  }
  Affine &known = affines[{strand, column / layout->groupColumns()}];
  if (!static_cast<bool>(known.scale))
    known = factors(strand, column, 0, 0);
  auto [code, unit] = codeAt(strand, column);
  Val level = fma(code, unit, -known.zero);
  return known.offset ? fma(level, known.scale, known.offset)
                      : level * known.scale;
}

/// Codes are read as f16, mostly subnormal ones. Widening those is four times
/// as fast as converting integers.
TileFragments::SmallCode TileFragments::codeAt(int strand, int column) {
  int exponent = layout->holdsE2M1() ? e2m1ExponentInF16 : codeExponentInF16;
  if (layout->format->element.encoding == Encoding::E4M3)
    exponent = e4m3ExponentInF16;
  auto [bits, shift] = codePair(strand, column / 2 * 2);
  return {convert(bitcast(bits, vectorOf(2, f16())), f32())[column % 2],
          std::ldexp(1.0, -exponent - shift)};
}

Val TileFragments::addProducts(int strand, llvm::ArrayRef<Val> values,
                               Val sum) {
  const Format &format = *layout->format;
  if (!format.isQuantized()) {
    for (int column = 0; column < std::ssize(values); ++column)
      sum = fma(floatAt(strand, column), values[column], sum);
    return sum;
  }
  int columns = layout->groupColumns();
  for (int first = 0; first < std::ssize(values); first += columns) {
    std::map<double, Val> byUnit;
    Val total;
    for (int column = first; column < first + columns; ++column) {
      auto [code, unit] = codeAt(strand, column);
      Val &part = byUnit[unit];
      part = part ? fma(code, values[column], part) : code * values[column];
      total = total ? total + values[column] : values[column];
    }
    auto [scale, offset, zero] = factors(strand, first, 0, 0);
    Val product = format.zero || zeroPoint() ? -zero * total : Val();
    for (auto [unit, part] : byUnit)
      product = product ? fma(part, unit, product) : part * unit;
    sum = fma(product, scale, offset ? fma(total, offset, sum) : sum);
  }
  return sum;
}

} // namespace moe::gen
