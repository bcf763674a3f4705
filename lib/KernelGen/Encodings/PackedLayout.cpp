#include "moe/KernelGen/Encodings/PackedLayout.h"

#include "moe/KernelGen/Encodings/RowScale.h"

namespace moe::gen {

static constexpr int mantissaBits = 23;

/// In plain rows, the four quarters' pieces are neighbours.
Val PackedMatrix::firstColumn(Val step, Val quarter) const {
  return hasPlainRows
             ? (step / 2 * quarters + quarter) * pieceColumns + step % 2 * 4
             : firstColumnOfStep(step, quarter);
}

Val PackedMatrix::startOf(Val expert) const {
  if (hasColumns())
    return wide(expert) * (columns * sourceColumnBytes()) +
           tile.format->rowBytes(inPlace->firstRow);
  return inPlace ? (wide(expert) * inPlace->expertRows + inPlace->firstRow) *
                       sourceRowBytes()
                 : wide(expert) * expertBytes();
}

Vals PackedMatrix::locateRows(Val expert, Val rowTile, Val first,
                              int step) const {
  int64_t rowBytes =
      tile.format->rowBytes(inPlace ? columns : paddedWidth(columns));
  // Then all lie at fixed distances from the first, which saves registers.
  bool hasWholeTiles = !inPlace || rows % warpRows() == 0;
  if (inPlace && hasWholeTiles)
    rowTile = min(rowTile, rows / tileRows - 1);
  Val start = expert + wide(sourceRow(rowTile, first)) * rowBytes;
  Vals starts;
  for (int row = 0; row < tileRows; row += step)
    starts.push_back(
        hasWholeTiles
            ? start + wide(sourceRow(0, row)) * rowBytes
            : expert + wide(min(sourceRow(rowTile, first + row), rows - 1)) *
                           rowBytes);
  return starts;
}

TileAddress PackedMatrix::locate(Val expert, Val rowTile) const {
  if (hasPlainRows)
    return {.rows = locateRows(expert, rowTile, tile.atom.ownRow(0),
                               tile.atom.row.count)};
  Val panel = expert + wide(rowTile / tilesPerPanel) * panelBytes();
  Val index = rowTile % tilesPerPanel;
  if (tile.sharesScaleInPanel())
    return {panel + index * tile.bytes,
            expert + panels() * panelBytes() +
                rowTile / tilesPerPanel * (depthSteps() * panelSpanBytes())};
  return {panel + index * tile.bytes,
          panel + (2 * panelStepBytes() + index * tile.spanBytes)};
}

TileAddress PackedMatrix::advance(const TileAddress &first, Val steps) const {
  if (tile.sharesScaleInPanel())
    return {first.own + wide(steps) * panelStepBytes(),
            first.span + steps * panelSpanBytes()};
  return {
      first.own +
          (wide(steps) * panelStepBytes() + wide(steps / 2) * panelSpanBytes()),
      first.span + wide(steps / 2) * (2 * panelStepBytes() + panelSpanBytes())};
}

Val PackedMatrix::loadPiece(Val row, Val column) const {
  int perWord = 32 / tile.format->elementBits;
  int count = pieceColumns / perWord;
  return inPlace && columns != paddedWidth(columns)
             ? loadPadded(i32(), row, column / perWord, count,
                          columns / perWord)
             : loadAligned(vectorOf(count, i32()), row + column / perWord * 4);
}

void PackedMatrix::forEachPiece(
    const TileAddress &first, Val steps,
    llvm::function_ref<void(Val, Val, llvm::ArrayRef<int>)> body) const {
  const MatrixAtom &atom = tile.atom;
  int perWord = 32 / tile.format->elementBits;
  for (int column = 0; column < tile.columnsPerStrand(); column += pieceColumns)
    for (int strand = 0; strand < atom.strands(); ++strand) {
      llvm::SmallVector<int> words;
      for (int i = 0; i < pieceColumns; i += perWord)
        words.push_back(
            tile.place(tile.planes.front(), strand, column + i).word);
      Val quarter = atom.ownQuarter(strand / atom.rowsPerLane());
      body(first.rows[strand % atom.rowsPerLane()],
           steps * tile.depth + firstColumn(column / 4, quarter), words);
    }
}

Vals PackedMatrix::loadWords(const TileAddress &first, Val steps) const {
  if (!hasPlainRows)
    return tile.loadWords(advance(first, steps));
  Vals words(tile.words);
  forEachPiece(first, steps, [&](Val row, Val column, llvm::ArrayRef<int> own) {
    Val piece = loadPiece(row, column);
    for (auto [i, word] : llvm::enumerate(own))
      words[word] = piece[static_cast<int>(i)];
  });
  return words;
}

Vals PackedMatrix::storeWords(const Vals &words, Val expert, Val rowTile,
                              Val step) const {
  TileAddress first = locate(expert, rowTile);
  if (!hasPlainRows)
    return tile.storeWords(
        words, advance(first, step),
        (tile.sharesScaleInPanel() ? rowTile % tilesPerPanel : step % 2) == 0);
  forEachPiece(first, step, [&](Val row, Val column, llvm::ArrayRef<int> own) {
    Vals piece =
        llvm::map_to_vector<4>(own, [&](int word) { return words[word]; });
    storeAligned(makeVector(piece), row + column * tile.format->blockBytes);
  });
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
  if (hasColumns())
    return rowTile * tileRows + row;
  auto [holder, index] = tile.atom.holderOfSumRow(row);
  int run = tile.atom.sumRowsPerLane();
  return rowTile / tilesPerWarp * warpRows() + holder * (run * tilesPerWarp) +
         rowTile % tilesPerWarp * run + index;
}

Vals PackedMatrix::loadShrinks(Val expert, Val rowTile) const {
  Vals shrinks;
  for (int i = 0; storesRoots() && i < tile.atom.rowsPerLane(); ++i) {
    Val position = resultPosition(rowTile, tile.atom.ownRow(i));
    shrinks.push_back(shrinkFor(loadRowFactor(expert, position)));
  }
  return shrinks;
}

/// A warp of the GEMM has two tiles: one of each matrix, or two of the one.
static int countTilesPerWarp(GroupedMatmulOp op) {
  return op.getWeights().size() == 1 ? 2 : 1;
}

/// Hopper's tensor maps step through all experts by the rows of a warp.
static bool suitsTensorMaps(GroupedMatmulOp op) {
  int64_t warpRows = int64_t{countTilesPerWarp(op)} * tileRows;
  const Format *format = getFormat(op.getWeights().front().getType());
  return format->elementBits == 16 &&
         llvm::all_of_zip(
             op.getWeights(), op.getRowOffsets(),
             [&](mlir::Value weight, int64_t firstRow) {
               return getFormat(weight.getType()) == format &&
                      getShape(weight).drop_back().back() % warpRows == 0 &&
                      firstRow % warpRows == 0;
             });
}

/// Where each lane of a GEMM gathers its own tile, rows take up to 1.6 times as
/// long as tiles on CUDA.
bool mayStayInPlace(const Target &target, GroupedMatmulOp op) {
  return op.getDepth() % pieceColumns == 0 &&
         llvm::none_of(op.getWeights(),
                       [](mlir::Value weight) {
                         return getFormat(weight.getType())->isQuantized();
                       }) &&
         (target.isVulkan() ||
          (target.has(Target::Warpgroups) && suitsTensorMaps(op)));
}

/// Only Hopper's GEMM can read columns.
static bool mayReadColumns(const Target &target, GroupedMatmulOp op) {
  return target.has(Target::Warpgroups) &&
         op.getNumColumns() % columnLineRows == 0 &&
         llvm::all_of(op.getWeights(), [](mlir::Value weight) {
           return weight.getDefiningOp<WeightOp>().getColumnMajor();
         });
}

PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op) {
  PackedMatrices matrices;
  for (auto [weight, firstRow, tiles] :
       llvm::zip(op.getWeights(), op.getRowOffsets(),
                 getLayouts(op).getAsRange<TilesAttr>())) {
    const Format *format = getFormat(weight.getType());
    if (!format->rowwiseName.empty() && firstRow % Format::sharingRows)
      format = findFormat(format->rowwiseName);
    matrices.push_back({TileLayout(*format, static_cast<int>(tiles.getDepth()),
                                   MatrixAtom::of(target, tiles.getOperand())),
                        op.getNumColumns(), op.getDepth(),
                        countTilesPerWarp(op), tiles.getResults(),
                        tiles.getScattered(), mayStayInPlace(target, op)});
    if (tiles.getInPlace())
      matrices.back().inPlace = {op.isDense() ? 0 : getShape(weight)[1],
                                 firstRow, mayReadColumns(target, op)};
  }
  return matrices;
}

} // namespace moe::gen
