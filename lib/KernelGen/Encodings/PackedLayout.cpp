#include "moe/KernelGen/Encodings/PackedLayout.h"

#include "moe/KernelGen/Encodings/RowScale.h"

namespace moe::gen {

static constexpr int mantissaBits = 23;

/// The columns of two steps, which a lane loads together if they are in place.
static constexpr int pieceColumns = 8;

/// In place, the four quarters' pieces are neighbours, so a load uses whole
/// cache lines.
Val PackedMatrix::firstColumn(Val step, Val quarter) const {
  return isAsInPlace
             ? (step / 2 * quarters + quarter) * pieceColumns + step % 2 * 4
             : firstColumnOfStep(step, quarter);
}

Val PackedMatrix::startOf(Val expert) const {
  return inPlace ? (wide(expert) * inPlace->expertRows + inPlace->firstRow) *
                       sourceRowBytes()
                 : wide(expert) * expertBytes();
}

TileAddress PackedMatrix::locate(Val expert, Val rowTile) const {
  if (inPlace) {
    TileAddress address;
    for (int i = 0; i < tile.atom.rowsPerLane(); ++i) {
      Val row = min(sourceRow(rowTile, tile.atom.ownRow(i)), rows - 1);
      address.rows.push_back(expert + wide(row) * sourceRowBytes());
    }
    return address;
  }
  Val panel = expert + wide(rowTile / tilesPerPanel) * panelBytes();
  Val index = rowTile % tilesPerPanel;
  return {panel + index * tile.bytes,
          panel + (2 * panelStepBytes() + index * tile.spanBytes)};
}

TileAddress PackedMatrix::advance(const TileAddress &first, Val steps) const {
  return {
      first.own +
          (wide(steps) * panelStepBytes() + wide(steps / 2) * panelSpanBytes()),
      first.span + wide(steps / 2) * (2 * panelStepBytes() + panelSpanBytes())};
}

Vals PackedMatrix::loadWords(const TileAddress &first, Val steps) const {
  if (!inPlace)
    return tile.loadWords(advance(first, steps));
  const MatrixAtom &atom = tile.atom;
  int perWord = 32 / tile.format->elementBits;
  Vals words(tile.words);
  for (int column = 0; column < tile.columnsPerStrand(); column += pieceColumns)
    for (int strand = 0; strand < atom.strands(); ++strand) {
      Val row = first.rows[strand % atom.rowsPerLane()];
      Val word = (steps * tile.depth +
                  firstColumn(column / 4,
                              atom.ownQuarter(strand / atom.rowsPerLane()))) /
                 perWord;
      int count = pieceColumns / perWord;
      Val piece = columns == paddedWidth(columns)
                      ? loadAligned(vectorOf(count, i32()), row + word * 4)
                      : loadPadded(i32(), row, word, count, columns / perWord);
      for (int i = 0; i < count; ++i)
        words[tile.place(tile.planes.front(), strand, column + i * perWord)
                  .word] = piece[i];
    }
  return words;
}

Val PackedMatrix::loadRowFactor(Val expert, Val index) const {
  Val exponent = load(i8(), expert + tilesBytes() + index);
  return bitcast(convertUnsigned(exponent, i32()) << mantissaBits, f32());
}

void PackedMatrix::storeRowFactor(Val factor, Val expert, Val index) const {
  store(convert(bitcast(factor, i32()) >> mantissaBits, i8()),
        expert + tilesBytes() + index);
}

Val PackedMatrix::resultPosition(Val rowTile, Val row) const {
  auto [holder, index] = tile.atom.holderOfSumRow(row);
  int run = tile.atom.sumRowsPerLane();
  return rowTile / tilesPerWarp * (tilesPerWarp * tileRows) +
         holder * (run * tilesPerWarp) + rowTile % tilesPerWarp * run + index;
}

Vals PackedMatrix::loadShrinks(Val expert, Val rowTile) const {
  Vals shrinks;
  for (int i = 0; storesRoots() && i < tile.atom.rowsPerLane(); ++i) {
    Val position = resultPosition(rowTile, tile.atom.ownRow(i));
    shrinks.push_back(shrinkFor(loadRowFactor(expert, position)));
  }
  return shrinks;
}

/// A lane loads eight floats at once. On CUDA, such rows take up to 1.6 times
/// as long as tiles.
bool mayStayInPlace(const Target &target, GroupedMatmulOp op) {
  return target.isVulkan() && op.getDepth() % pieceColumns == 0 &&
         llvm::none_of(op.getWeights(), [](mlir::Value weight) {
           return getFormat(weight.getType())->isQuantized();
         });
}

PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op) {
  // A warp of the GEMM has two tiles: one of each matrix, or two of the one.
  int tilesPerWarp = op.getWeights().size() == 1 ? 2 : 1;
  PackedMatrices matrices;
  for (auto [weight, firstRow, tiles] :
       llvm::zip(op.getWeights(), op.getRowOffsets(),
                 getLayouts(op).getAsRange<TilesAttr>())) {
    matrices.push_back({TileLayout(*getFormat(weight.getType()),
                                   static_cast<int>(tiles.getDepth()),
                                   MatrixAtom::of(target, tiles.getOperand())),
                        op.getNumColumns(), op.getDepth(), tilesPerWarp,
                        tiles.getResults(), tiles.getScattered(),
                        mayStayInPlace(target, op)});
    if (tiles.getInPlace())
      matrices.back().inPlace = {op.isDense() ? 0 : getShape(weight)[1],
                                 firstRow};
  }
  return matrices;
}

} // namespace moe::gen
