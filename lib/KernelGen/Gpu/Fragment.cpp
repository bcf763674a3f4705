// The bf16 whose bits are a code below 256 is exactly code * 2^-133, since the
// subnormals and the first binade have the same spacing. So a masked word is
// already a pair of numbers, and one fused multiply-add decodes both.

#include "moe/KernelGen/Gpu/Fragment.h"

#include "moe/KernelGen/Decode.h"
#include "moe/KernelGen/Gpu/Warp.h"

#include <cmath>

namespace moe::gen {

static constexpr int codeExponent = -133;
/// A scale cannot make up all of 2^-133, so decoded weights keep this much of
/// it. Scales up to 2^43 and products down to 2^-78 stay in range.
static constexpr int weightExponent = -48;
/// The bits of an E4M3 in a bf16 are the number times 2^-120.
static constexpr int e4m3Exponent = -120;
/// Those of an E2M1 are its doubled value times 2^-127.
static constexpr int e2m1Exponent = -127;
static constexpr int codebookBias = 128;

static Val shiftLeft(Val word, int distance) {
  return distance < 0 ? word >> -distance : word << distance;
}

static Val pairOf(Val value) {
  return bitcast(packBf16(value, value), vectorOf(2, bf16()));
}

TileFragments::TileFragments(const TileLayout &layout, Val tile)
    : layout(&layout) {
  for (const TileLayout::Record &record : layout.records) {
    Val address =
        tile + (record.offset + laneId() / record.lanesSharing * record.bytes);
    if (record.bytes < 4) {
      Val narrow = load(integer(8 * record.bytes), address);
      words.push_back(convertUnsigned(narrow, i32()));
      continue;
    }
    Val loaded = loadAligned(vectorOf(record.words(), i32()), address);
    for (int word = 0; word < record.words(); ++word)
      words.push_back(loaded[word]);
  }
}

Val TileFragments::rescale(const Format &format, Val sum) {
  return format.isQuantized() ? sum * std::ldexp(1.0, -weightExponent) : sum;
}

Val TileFragments::floatPair(int half, int column) const {
  const TileLayout::Plane &plane = layout->planes.front();
  Encoding encoding = layout->format->element.encoding;
  if (encoding == Encoding::BF16)
    return words[layout->place(plane, half, column).word];
  auto element = [&](int index) {
    auto [word, bit] = layout->place(plane, half, index);
    return decodeField(encoding, words[word] >> bit);
  };
  Val low = element(column);
  return packBf16(low, element(column + 1));
}

/// The biased levels of the four codes in the low nibbles of `codes`.
static Val lookUp(llvm::ArrayRef<int8_t> codebook, Val codes) {
  std::array<uint32_t, 4> table{};
  for (auto [code, level] : llvm::enumerate(codebook))
    table[code / 4] |= static_cast<uint32_t>(level + codebookBias)
                       << (code % 4 * 8);
  if (codebook.size() <= 8)
    return permuteBytes(table[0], table[1], codes);
  Val low = permuteBytes(table[0], table[1], codes & 0x7777);
  Val high = permuteBytes(table[2], table[3], codes & 0x7777);
  return permuteBytes(low, high, ((codes >> 1) & 0x4444) | 0x3210);
}

/// Joins the planes of the codes from `column` on, which then stand in the low
/// bits of the bytes or nibbles that `lowestBits` marks.
Val TileFragments::joinPlanes(int half, int column, uint32_t lowestBits) const {
  Val codes = 0;
  for (const TileLayout::Plane &plane : layout->planes) {
    auto [word, bit] = layout->place(plane, half, column);
    Val moved = shiftLeft(words[word], plane.codeShift - bit);
    uint32_t mask = ((1U << plane.width) - 1) << plane.codeShift;
    codes = codes | (moved & (mask * lowestBits));
  }
  return codes;
}

/// The codes or levels of four columns from `column` on, a byte each.
Val TileFragments::codeBytes(int half, int column) const {
  if (layout->format->codebook.empty())
    return joinPlanes(half, column, 0x01010101);
  Val nibbles = joinPlanes(half, column / 8 * 8, 0x11111111);
  return lookUp(layout->format->codebook, nibbles >> (column % 8 * 4));
}

Val TileFragments::e2m1Pair(int half, int column) const {
  // Pieces that move by the same distance move together.
  std::map<int, uint32_t> masks;
  auto pieces = layout->pieces(half, column);
  for (auto [width, codeShift, place] : pieces) {
    int bit = codeShift == 3 ? 15 : 6 + codeShift;
    masks[bit - place.bit] |= ((1U << width) - 1) << bit;
  }
  Val pair = 0;
  for (auto [distance, mask] : masks)
    pair = pair | (shiftLeft(words[pieces.front().place.word], distance) &
                   (mask * 0x00010001U));
  return pair;
}

TileFragments::CodePair TileFragments::codePair(int half, int column) {
  if (layout->holdsE2M1())
    return {e2m1Pair(half, column), 0};
  const TileLayout::Plane &plane = layout->planes.front();
  bool masksAlone = layout->planes.size() == 1 && plane.width < 8 &&
                    layout->format->codebook.empty();
  if (masksAlone) {
    // Codes stay where they are in their byte, and the scale makes up for it.
    auto [word, bit] = layout->place(plane, half, column);
    uint32_t mask = ((1U << plane.width) - 1) << (bit % 8);
    return {(words[word] >> (bit / 8 * 8)) & (mask * 0x00010001U), bit % 8};
  }
  Val bytes = codeBytes(half, column / 4 * 4);
  if (layout->format->element.encoding == Encoding::E4M3) {
    // Extended to 16 bits, the sign is on top whatever the shift.
    Val extended = permuteBytes(bytes, 0, column % 4 == 0 ? 0xa280 : 0xb391);
    return {(extended << 4) & 0x87f087f0U, 0};
  }
  if (column % 4 == 0)
    return {bytes & 0x00ff00ff, 0};
  return {permuteBytes(bytes, 0, 0x4341), 0};
}

TileFragments::Affine TileFragments::affine(int half, int column) {
  int groups = 1;
  for (const TileLayout::Factor &factor : layout->factors)
    groups = std::max(groups, factor.count);
  Affine &known = affines[{half, column * groups / layout->columnsPerLane()}];
  if (known.scale)
    return known;

  const Format &format = *layout->format;
  int elementExponent =
      format.element.encoding == Encoding::E4M3 ? e4m3Exponent : codeExponent;
  int zeroPoint = format.codebook.empty() ? format.zeroPoint : codebookBias;
  if (layout->holdsE2M1()) {
    elementExponent = e2m1Exponent;
    zeroPoint = 0;
  }
  // In the order of the roles.
  std::array<Val, 3> products = {
      std::ldexp(format.unit, weightExponent - elementExponent),
      std::ldexp(format.offsetSign, weightExponent),
      format.zero ? 1.0 : static_cast<double>(zeroPoint)};
  for (const TileLayout::Factor &factor : layout->factors) {
    auto [word, bit] = layout->place(factor, half, column);
    products[factor.role] =
        products[factor.role] *
        decodeField(factor.field->encoding, words[word] >> bit);
  }
  auto [scale, offset, zero] = products;
  known.scale = pairOf(scale);
  // The zero point takes the rounded scale, as the codes do.
  Val zeroCode = pairOf(zero * -std::ldexp(1.0, codeExponent));
  if (!format.offset.empty())
    known.offset = pairOf(offset);
  else if (format.zero || zeroPoint != 0)
    known.offset = known.scale * zeroCode;
  else
    known.offset = constant(known.scale.type(), 0);
  return known;
}

Vals TileFragments::decode(int step) {
  Vals registers;
  for (int column : {4 * step, 4 * step + 2}) {
    for (int half : {0, 1}) {
      if (!layout->format->isQuantized()) {
        registers.push_back(floatPair(half, column));
        continue;
      }
      auto [scale, offset] = affine(half, column);
      auto [bits, shift] = codePair(half, column);
      if (shift)
        scale = scale * std::ldexp(1.0, -shift);
      Val codes = bitcast(bits, scale.type());
      registers.push_back(bitcast(fma(codes, scale, offset), i32()));
    }
  }
  return registers;
}

} // namespace moe::gen
