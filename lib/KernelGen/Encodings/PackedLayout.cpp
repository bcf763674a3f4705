#include "moe/KernelGen/Encodings/PackedLayout.h"

#include "moe/KernelGen/Encodings/Decode.h"
#include "moe/KernelGen/Encodings/RowScale.h"

namespace moe::gen {

Val firstColumnOfStep(Val step, Val quarter) {
  constexpr int stepsPerRun = columnRun / stepColumns;
  return step / stepsPerRun * columnRun + quarter * 32 + step % stepsPerRun * 4;
}

TileLayout::TileLayout(const Format &format, int depth, const MatrixAtom &atom)
    : format(&format), depth(depth), atom(atom) {
  addPlanes();
  for (const Field &field : format.scale)
    factors.push_back({.field = &field, .role = Factor::Scale});
  for (const Field &field : format.offset)
    factors.push_back({.field = &field, .role = Factor::Offset});
  if (format.zero)
    factors.push_back({.field = &*format.zero, .role = Factor::Zero});
  addFactors(/*isShared=*/false);
  addFactors(/*isShared=*/true);
}

void TileLayout::addRecord(int size, bool isShared) {
  records.push_back({bytes, size, isShared});
  bytes += size * (isShared ? atom.row.count : atom.warp().size);
  words += records.back().words();
}

void TileLayout::addPlanes() {
  int codeShift = 0;
  for (int width = 32; width > 0; width /= 2) {
    if (!(format->elementBits & width))
      continue;
    planes.push_back({width, codeShift, words});
    codeShift += width;
    for (int left = atom.strands() * columnsPerStrand() * width / 8; left > 0;
         left -= 16)
      addRecord(std::min(left, 16), /*isShared=*/false);
  }
}

void TileLayout::addFactors(bool isShared) {
  int size = 0;
  for (Factor &factor : factors) {
    int period = factor.field->period;
    if ((period >= depth) != isShared)
      continue;
    factor.bytes = encodedBytes(factor.field->encoding);
    factor.count = std::max(1, columnsPerStrand() / period);
    factor.strands = isShared ? atom.rowsPerLane() : atom.strands();
    factor.firstWord = words;
    factor.firstByte = static_cast<int>(llvm::alignTo(size, factor.bytes));
    size = factor.firstByte + factor.strands * factor.count * factor.bytes;
  }
  if (size)
    addRecord(static_cast<int>(llvm::PowerOf2Ceil(size)), isShared);
}

TileLayout::Place TileLayout::place(const Plane &plane, int strand,
                                    int column) const {
  int perWord = 32 / plane.width;
  // The strands alternate, so that a record serves the same steps of all.
  int word = plane.firstWord + column / perWord * atom.strands() + strand;
  int index = column % perWord;
  if (plane.width > 8)
    return {word, index * plane.width};
  // Neighbours are 16 bits apart, so that one mask gives a pair.
  int byte = index % 2 * 2 + index % 4 / 2;
  if (format->codebook.empty())
    return {word, byte * 8 + index / 4 * plane.width};
  // Codes that are looked up are the nibbles of a byte permutation instead.
  return {word, index % 8 / 4 * 16 + byte * 4 + index / 8 * plane.width};
}

bool TileLayout::normalizesScales() const {
  return atom.element.isBF16() && format->scale.size() == 1 &&
         llvm::is_contained({Encoding::HalfE8M0, Encoding::BF16, Encoding::F32},
                            format->scale.front().encoding);
}

bool TileLayout::holdsE2M1() const {
  constexpr std::array<int8_t, 16> doubled = {0, 1,  2,  3,  4,  6,  8,  12,
                                              0, -1, -2, -3, -4, -6, -8, -12};
  return atom.element.isBF16() && llvm::equal(format->codebook, doubled);
}

llvm::SmallVector<TileLayout::Piece, 3> TileLayout::pieces(int strand,
                                                           int column) const {
  if (!holdsE2M1())
    return llvm::map_to_vector<3>(planes, [&](const Plane &plane) {
      return Piece{plane.width, plane.codeShift, place(plane, strand, column)};
    });
  int word = place(planes.front(), strand, column).word;
  int base = column % 2 * 16;
  // A bf16 has its sign in bit 15, and the magnitude belongs in bits 6 to 8.
  // Three codes fit in that pattern, and the fourth fills the gaps.
  if (int pair = column % 8 / 2; pair < 3)
    return {{3, 0, {word, base + 6 - 3 * pair}},
            {1, 3, {word, base + 15 - 3 * pair}}};
  return {{1, 0, {word, base + 13}},
          {2, 1, {word, base + 10}},
          {1, 3, {word, base + 14}}};
}

TileLayout::Place TileLayout::place(const Factor &factor, int strand,
                                    int column) const {
  int entry = column * factor.count / columnsPerStrand() * factor.strands +
              strand % factor.strands;
  int byte = factor.firstByte + entry * factor.bytes;
  return {factor.firstWord + byte / 4, byte % 4 * 8};
}

Val TileLayout::addressOf(const Record &record, Val tile) const {
  Val owner = record.isShared ? atom.row.get() : atom.warp().lane();
  return tile + (record.offset + owner * record.bytes);
}

Vals TileLayout::loadWords(Val tile) const {
  Vals all;
  for (const Record &record : records) {
    Val address = addressOf(record, tile);
    if (record.bytes < 4) {
      Val narrow = load(integer(8 * record.bytes), address);
      all.push_back(convertUnsigned(narrow, i32()));
      continue;
    }
    Val loaded = loadAligned(vectorOf(record.words(), i32()), address);
    for (int word = 0; word < record.words(); ++word)
      all.push_back(loaded[word]);
  }
  return all;
}

Val PackedMatrix::tileOffset(Val start, Val rowTile) const {
  return start +
         wide(rowTile / tilesPerPanel) * (depthSteps() * panelStepBytes()) +
         rowTile % tilesPerPanel * tile.bytes;
}

Val PackedMatrix::resultPosition(Val rowTile, Val row) const {
  auto [holder, index] = tile.atom.holderOfSumRow(row);
  int run = tile.atom.sumRowsPerLane();
  return rowTile / tilesPerWarp * (tilesPerWarp * tileRows) +
         holder * (run * tilesPerWarp) + rowTile % tilesPerWarp * run + index;
}

Vals PackedMatrix::loadShrinks(Val weights, Val start, Val rowTile) const {
  Vals shrinks;
  for (int i = 0; tile.scalesRows() && i < tile.atom.rowsPerLane(); ++i) {
    Val position = resultPosition(rowTile, tile.atom.ownRow(i));
    shrinks.push_back(
        shrinkFor(load(f32(), weights + rowFactorOffset(start, position))));
  }
  return shrinks;
}

PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op) {
  // A warp of the GEMM has two tiles: one of each matrix, or two of the one.
  int tilesPerWarp = op.getWeights().size() == 1 ? 2 : 1;
  PackedMatrices matrices;
  for (auto [weight, tiles] :
       llvm::zip(op.getWeights(), getLayouts(op).getAsRange<TilesAttr>()))
    matrices.push_back({TileLayout(*getFormat(weight.getType()),
                                   static_cast<int>(tiles.getDepth()),
                                   MatrixAtom::of(target, tiles.getOperand())),
                        op.getNumColumns(), op.getDepth(), tilesPerWarp,
                        tiles.getResults()});
  return matrices;
}

} // namespace moe::gen
