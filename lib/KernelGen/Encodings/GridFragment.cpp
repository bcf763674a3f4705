// Decodes the points of a grid through a table in the first-level cache. An
// entry is one word: the levels of four elements, or the codes of eight.

#include "moe/KernelGen/Encodings/Fragment.h"

#include "moe/KernelGen/Builder/Warp.h"

using namespace mlir;

namespace moe::gen {

using Part = TileLayout::Part;

/// Where a code of eight coordinates has its sign, and where a byte permutation
/// chooses its second word.
static constexpr int signBit = 2;
static constexpr uint32_t everyNibble = 0x11111111;

static Val makeTable(const Format &format, int levelBias) {
  const PointGrid &grid = *format.grid;
  int width = grid.coordinateBits();
  SmallVector<uint32_t> entries;
  for (uint16_t point : grid.points) {
    uint32_t &entry = entries.emplace_back();
    for (int i = 0; i < grid.point.period; ++i) {
      int code = (point >> (i * width)) & ((1 << width) - 1);
      int position = TileLayout::nibbleOf(i);
      entry |= grid.point.period == 8
                   ? uint32_t(code) << (4 * position)
                   : uint32_t(format.level(code) + levelBias) << (8 * position);
    }
  }
  return constantTable<uint32_t>(entries);
}

Val TileFragments::gridPoint(int strand, int column) {
  const Part &part = *layout->find(Part::Point);
  Val &entry = points[{strand, column / part.field->period}];
  if (static_cast<bool>(entry))
    return entry;
  if (!static_cast<bool>(table))
    table = makeTable(*layout->format, codebookBias);
  Val index =
      layout->read(words, layout->place(part, strand, column), part.bits) &
      llvm::maskTrailingOnes<uint32_t>(part.bits);
  // Pinned, it is scaled and added in one instruction.
  return entry = loadAt(i32(), table, convertUnsigned(pin(index), i64()));
}

/// Those of the column's eight, each at `signBit` of its nibble.
Val TileFragments::gridSigns(int strand, int column) const {
  const Part *part = layout->find(Part::Sign);
  if (!part)
    return 0;
  Val signs =
      layout->read(words, layout->place(*part, strand, column), part->bits);
  if (part->field->period > 1)
    return (signs & 1) * (everyNibble << signBit);
  if (layout->format->grid->hasEvenSigns) {
    Val parity = signs << 4;
    for (int distance : {4, 8, 16})
      parity = parity ^ (parity << distance);
    signs = (signs & 0x0fffffff) | (parity & 0xf0000000U);
  }
  int distance = signBit - column / 8;
  return (distance < 0 ? signs >> -distance : signs << distance) &
         (everyNibble << signBit);
}

Val TileFragments::gridLevels(int strand, int column) {
  Val entry = gridPoint(strand, column);
  Val signs = gridSigns(strand, column);
  int half = column % 8 * 4;
  if (layout->format->grid->point.period == 8)
    return lookUp(entry | signs, half);
  // Each byte is then 256 less itself, and none borrows.
  constexpr uint32_t negation = 0x01010100;
  return permuteBytes(entry, negation - entry, (signs | 0x32103210) >> half);
}

} // namespace moe::gen
