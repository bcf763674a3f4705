// The bf16 whose bits are a code below 256 is exactly code * 2^-133, since the
// subnormals and the first binade have the same spacing. So a masked word is
// already a pair of numbers, and one fused multiply-add decodes both.
//
// f16 has too little range for that. There a code becomes the low bits of 1024,
// which is then subtracted.

#include "moe/KernelGen/Encodings/Fragment.h"

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/Decode.h"
#include "moe/KernelGen/Encodings/RowScale.h"

#include <cmath>

namespace moe::gen {

static constexpr int codeExponent = -133;
/// The bits of an E4M3 in a bf16 are the number times 2^-120.
static constexpr int e4m3Exponent = -120;
/// Those of an E2M1 are its doubled value times 2^-127.
static constexpr int e2m1Exponent = -127;
/// The f16 from which on numbers are one apart, and its bits.
static constexpr double f16Integers = 1024;
static constexpr uint32_t f16IntegerBits = 0x6400;

static Val shiftLeft(Val word, int distance) {
  return distance < 0 ? word >> -distance : word << distance;
}

static Val pairOf(Val value, mlir::Type element) {
  return convert(makeVector({value, value}), element);
}

Val TileFragments::rescale(const TileLayout &layout, Val sum, Val rowFactor) {
  if (rowFactor)
    return sum * rowFactor;
  bool isShifted = layout.format->isQuantized() && layout.atom.element.isBF16();
  return isShifted ? sum * std::ldexp(1.0, -weightExponent) : sum;
}

Val TileFragments::shrunk(int strand, Val value) const {
  return shrinks.empty() ? value : value * shrinks[strand % shrinks.size()];
}

Val TileFragments::floatAt(int strand, int column) const {
  auto [word, bit] = layout->place(layout->planes.front(), strand, column);
  return decodeField(layout->format->element.encoding, words[word] >> bit);
}

Val TileFragments::floatPair(int strand, int column) {
  if (layout->format->element.encoding ==
      (layout->atom.element.isBF16() ? Encoding::BF16 : Encoding::F16))
    return words[layout->place(layout->planes.front(), strand, column).word];
  Val pair =
      makeVector({weightAt(strand, column), weightAt(strand, column + 1)});
  return bitcast(convert(pair, layout->atom.element), i32());
}

/// Whether the first 8 of 16 levels are at most zero, and the others at least.
static bool ascendsThroughZero(const Format &format) {
  return format.elementBits == 4 && llvm::is_sorted(format.codebook) &&
         format.codebook[0] > INT8_MIN && format.codebook[7] <= 0 &&
         format.codebook[8] >= 0;
}

/// Two codes at a time, in a table of 512 bytes.
Val TileFragments::lookUpInMemory(Val nibbles) const {
  const Format &format = *layout->format;
  auto biased = [&](int code) {
    return format.level(code % (1 << format.elementBits)) + codebookBias;
  };
  llvm::SmallVector<uint16_t> entries;
  for (int codes = 0; codes < 256; ++codes)
    entries.push_back(biased(codes % 16) | biased(codes / 16) << 8);
  Val pairs = constantTable<uint16_t>(entries);
  auto pairAt = [&](Val codes) {
    return convertUnsigned(loadAt(i16(), pairs, codes & 255), i32());
  };
  return pairAt(nibbles) | pairAt(nibbles >> 8) << 16;
}

Val TileFragments::lookUp(Val nibbles, int shift) const {
  if (layout->atom.isScalar)
    return lookUpInMemory(nibbles >> shift);
  const Format &format = *layout->format;
  bool takesMagnitudes =
      layout->atom.element.isBF16() && ascendsThroughZero(format);
  std::array<uint32_t, 4> table{};
  for (int code = 0; code < 1 << format.elementBits; ++code) {
    int level = format.level(code);
    table[code / 4] |=
        static_cast<uint32_t>(takesMagnitudes ? std::abs(level)
                                              : level + codebookBias)
        << (code % 4 * 8);
  }
  Val codes = nibbles >> shift;
  // NVIDIA's permutation gives zero for a selector from 8 on, if no byte has
  // its top bit set. So each half of the codebook is looked up without a mask.
  if (takesMagnitudes)
    return permuteBytes(table[2], table[3], (nibbles ^ 0x88888888U) >> shift) -
           permuteBytes(table[0], table[1], codes) + 0x80808080U;
  if (format.elementBits <= 3)
    return permuteBytes(table[0], table[1], codes);
  Val low = permuteBytes(table[0], table[1], codes & 0x7777);
  Val high = permuteBytes(table[2], table[3], codes & 0x7777);
  return permuteBytes(low, high, ((codes >> 1) & 0x4444) | 0x3210);
}

/// Joins the planes of the codes from `column` on, which then stand in the low
/// bits of the bytes or nibbles that `lowestBits` marks.
Val TileFragments::joinPlanes(int strand, int column,
                              uint32_t lowestBits) const {
  Val codes = 0;
  for (const TileLayout::Plane &plane : layout->planes) {
    auto [word, bit] = layout->place(plane, strand, column);
    Val moved = shiftLeft(words[word], plane.codeShift - bit);
    uint32_t mask = ((1U << plane.width) - 1) << plane.codeShift;
    codes = codes | (moved & (mask * lowestBits));
  }
  return codes;
}

/// The codes or levels of four columns from `column` on, a byte each.
Val TileFragments::codeBytes(int strand, int column) {
  if (layout->format->grid)
    return gridLevels(strand, column);
  if (layout->format->codebook.empty())
    return joinPlanes(strand, column, 0x01010101);
  Val nibbles = joinPlanes(strand, column / 8 * 8, 0x11111111);
  return lookUp(nibbles, column % 8 * 4);
}

Val TileFragments::e2m1Pair(int strand, int column) const {
  // Pieces that move by the same distance move together.
  std::map<int, uint32_t> masks;
  auto pieces = layout->pieces(strand, column);
  for (auto [width, codeShift, place] : pieces) {
    int lowest = layout->atom.element.isBF16() ? 6 : 9;
    int bit = codeShift == 3 ? 15 : lowest + codeShift;
    masks[bit - place.bit] |= ((1U << width) - 1) << bit;
  }
  Val pair = 0;
  for (auto [distance, mask] : masks)
    pair = pair | (shiftLeft(words[pieces.front().place.word], distance) &
                   (mask * 0x00010001U));
  return pair;
}

TileFragments::CodePair TileFragments::codePair(int strand, int column) {
  if (layout->holdsE2M1())
    return {e2m1Pair(strand, column), 0};
  bool masksAlone = layout->planes.size() == 1 && layout->planes[0].width < 8 &&
                    layout->format->codebook.empty();
  if (masksAlone) {
    const TileLayout::Plane &plane = layout->planes.front();
    // Codes stay where they are in their byte, and the scale makes up for it.
    auto [word, bit] = layout->place(plane, strand, column);
    uint32_t mask = ((1U << plane.width) - 1) << (bit % 8);
    return {(words[word] >> (bit / 8 * 8)) & (mask * 0x00010001U), bit % 8};
  }
  Val bytes = codeBytes(strand, column / 4 * 4);
  if (layout->format->element.encoding == Encoding::E4M3) {
    if (!layout->atom.element.isBF16()) {
      Val top = column % 4 == 0 ? bytes << 8 : bytes;
      return {(top & 0x80008000U) | ((top >> 1) & 0x3f803f80), 0};
    }
    // Extended to 16 bits, the sign is on top whatever the shift.
    Val extended = permuteBytes(bytes, 0, column % 4 == 0 ? 0xa280 : 0xb391);
    return {(extended << 4) & 0x87f087f0U, 0};
  }
  if (column % 4 == 0 || layout->atom.isScalar)
    return {(bytes >> 4 * (column % 4)) & 0x00ff00ff, 0};
  return {permuteBytes(bytes, 0, 0x4341), 0};
}

/// Of the codes as `codePair` gives them, unless each group has its own.
int TileFragments::zeroPoint() const {
  if (layout->holdsE2M1())
    return 0;
  const Format &format = *layout->format;
  return format.codebook.empty() && !format.grid ? format.zeroPoint
                                                 : codebookBias;
}

Val TileFragments::factor(const TileLayout::Part &part, int strand,
                          int column) const {
  const Field &field = *part.field;
  if (part.bits == 0)
    return constant(f32(), field.lowest);
  TileLayout::Place place = layout->place(part, strand, column);
  if (part.bits == encodedBits(field.encoding))
    return decodeField(field.encoding, layout->read(words, place, part.bits));
  // In the mantissa of 2^23 the bits need no conversion, and mostly no shift.
  constexpr int mantissaBits = 23;
  constexpr uint32_t twoToThe23 = 0x4b000000;
  int shift =
      place.bit + part.bits <= mantissaBits ? std::exchange(place.bit, 0) : 0;
  Val bits = layout->read(words, place, shift + part.bits) &
             (llvm::maskTrailingOnes<uint32_t>(part.bits) << shift);
  double step = std::ldexp(field.step, -shift);
  return fma(bitcast(bits | twoToThe23, f32()), step,
             field.lowest - std::ldexp(step, mantissaBits));
}

/// In f32, with the scale and the offset times these powers of two.
TileFragments::Affine TileFragments::factors(int strand, int column,
                                             int scaleExponent,
                                             int offsetExponent) const {
  const Format &format = *layout->format;
  // In the order of the roles.
  std::array<Val, 3> products = {
      std::ldexp(format.unit, scaleExponent),
      std::ldexp(format.offsetSign, offsetExponent),
      format.zero ? 1.0 : static_cast<double>(zeroPoint())};
  for (const TileLayout::Part &part : layout->parts)
    if (part.isFactor())
      products[part.role] = products[part.role] * factor(part, strand, column);
  return {products[0], format.offset.empty() ? Val() : products[1],
          products[2]};
}

/// Each factor as a pair of equal bf16, with the zero point in the offset.
TileFragments::Affine TileFragments::bf16Affine(int strand, int column) const {
  const Format &format = *layout->format;
  int elementExponent =
      format.element.encoding == Encoding::E4M3 ? e4m3Exponent : codeExponent;
  if (layout->holdsE2M1())
    elementExponent = e2m1Exponent;
  auto [scale, offset, zero] =
      factors(strand, column, weightExponent - elementExponent, weightExponent);
  scale = pairOf(scale, bf16());
  if (offset)
    return {scale, pairOf(offset, bf16())};
  if (!format.zero && zeroPoint() == 0)
    return {scale, constant(scale.type(), 0)};
  // The zero point takes the rounded scale, as the codes do.
  return {scale, scale * pairOf(zero * -std::ldexp(1.0, codeExponent), bf16())};
}

/// Applies the reciprocal row scale last: a partial product may overflow f16.
TileFragments::Affine TileFragments::f16Affine(int strand, int column) const {
  auto [scale, offset, zero] = factors(strand, column, 0, 0);
  scale = shrunk(strand, scale);
  if (layout->format->element.encoding == Encoding::E4M3)
    return {pairOf(scale * std::ldexp(1.0, -e4m3ExponentInF16), f16())};
  if (layout->holdsE2M1())
    return {pairOf(scale, f16())};
  return {pairOf(scale, f16()),
          offset ? pairOf(shrunk(strand, offset), f16()) : offset,
          pairOf(zero, f16())};
}

Val TileFragments::quantizedPair(int strand, int column) {
  Affine &known = affines[{strand, column / layout->groupColumns()}];
  if (!static_cast<bool>(known.scale))
    known = layout->atom.element.isF16() ? f16Affine(strand, column)
                                         : bf16Affine(strand, column);
  auto [scale, offset, zero] = known;
  auto [bits, shift] = codePair(strand, column);
  if (shift)
    scale = scale * std::ldexp(1.0, -shift);
  Val codes =
      zero ? bitcast(bits | (f16IntegerBits * 0x00010001U), scale.type()) -
                 (zero * std::ldexp(1.0, shift) + f16Integers)
           : bitcast(bits, scale.type());
  // The scale has no range left for this.
  if (layout->holdsE2M1() && layout->atom.element.isF16())
    codes = codes * std::ldexp(1.0, -e2m1ExponentInF16);
  return bitcast(offset ? fma(codes, scale, offset) : codes * scale, i32());
}

Vals TileFragments::decode(int step) {
  const MatrixAtom &atom = layout->atom;
  // A look-up takes as long as two steps.
  for (int column = 4 * step;
       layout->format->grid &&
       column < std::min(4 * step + 12, layout->columnsPerStrand());
       column += 4)
    for (int strand = 0; strand < layout->atom.strands(); ++strand)
      gridPoint(strand, column);
  Vals registers;
  for (int column = 4 * step; column < 4 * step + 4;
       column += 4 / atom.registersPerStrand())
    for (int strand = 0; strand < atom.strands(); ++strand)
      registers.push_back(atom.element.isF32() ? weightAt(strand, column)
                          : layout->format->isQuantized()
                              ? quantizedPair(strand, column)
                              : floatPair(strand, column));
  return registers;
}

Vals TileFragments::fp8Codes(int step) const {
  return Vals(llvm::ArrayRef(words).slice(size_t{4} * step, 4));
}

Val TileFragments::levelBytes(int strand, int column) {
  Val &known = levels[{strand, column}];
  if (static_cast<bool>(known))
    return known;
  int zero = layout->format->zero ? 0 : zeroPoint();
  Val bytes;
  if (layout->holdsE2M1())
    zero = 64;
  if (layout->holdsE2M1() && !layout->atom.element.isBF16()) {
    // From 2^23 on, the low bytes of an f32 count in ones.
    auto count = [&](int first) {
      auto [low, unit] = codeAt(strand, first);
      Val high = codeAt(strand, first + 2).code;
      Val start = fma(low, unit, (1 << 23) + zero * 0x0101);
      return bitcast(fma(high, unit * 256, start), i32());
    };
    bytes = (count(column) & 0xffff) | count(column + 1) << 16;
  } else if (layout->holdsE2M1()) {
    // From 128 on, the low byte of a bf16 counts in ones.
    auto count = [&](int first) {
      Val pair = bitcast(e2m1Pair(strand, first), vectorOf(2, bf16()));
      return bitcast(fma(pair, std::ldexp(1.0, -e2m1Exponent), 128.0 + zero),
                     i32());
    };
    bytes = permuteBytes(count(column), count(column + 2), 0x6240);
  } else {
    bytes = codeBytes(strand, column);
  }
  return known =
             zero ? (bytes + (128 - zero) * 0x01010101U) ^ 0x80808080U : bytes;
}

TileFragments::Scaling TileFragments::scaling(int strand, int column) const {
  int exponent = layout->atom.element.isBF16() ? weightExponent : 0;
  auto [scale, offset, zero] = factors(strand, column, exponent, exponent);
  return {scale, layout->format->zero ? -zero * scale : offset};
}

/// A bound on the magnitude of a code's level, before any zero point of a
/// group.
static int largestLevel(const Format &format) {
  constexpr int largestE4M3Pattern = 480;
  if (format.element.encoding == Encoding::E4M3)
    return largestE4M3Pattern;
  int largest = 1;
  for (int code = 0; code < 1 << format.elementBits; ++code)
    largest = std::max(largest, std::abs(format.level(code)));
  return largest;
}

Val TileFragments::bound(int strand) const {
  const Format &format = *layout->format;
  Vals bounds;
  int stride = format.isQuantized() ? layout->groupColumns() : 1;
  for (int column = 0; column < layout->columnsPerStrand(); column += stride) {
    if (!format.isQuantized()) {
      bounds.push_back(floatAt(strand, column));
      continue;
    }
    auto [scale, offset, zero] = factors(strand, column, 0, 0);
    Val level = constant(f32(), largestLevel(format));
    Val product = abs(scale) * (format.zero ? level + abs(zero) : level);
    bounds.push_back(offset ? product + abs(offset) : product);
  }
  return largestMagnitude(makeVector(bounds));
}

} // namespace moe::gen
