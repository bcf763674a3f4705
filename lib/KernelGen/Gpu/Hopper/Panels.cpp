// How weights reach a stage. Where it holds rows, each of its two panels has
// one tile of every warp, in the order of the rows of packed tiles.

#include "Gemm.h"

namespace moe::gen::hopper {

/// A lane holds results for so many of a tile's rows, which are this far apart.
static constexpr int rowsPerLane = 2;
static constexpr int laneRowStride = tileRows / rowsPerLane;

/// Of rows, the two middle dimensions permute them as `resultPosition` does.
Vals Panels::mapTensors(Launch &launch, const Matmul &matmul,
                        const StageLayout &stage) {
  Vals maps;
  for (auto [matrix, buffer, weight] :
       llvm::zip(matmul.matrices, matmul.weights, matmul.op.getWeights())) {
    if (!matrix.inPlace)
      continue;
    if (matrix.hasColumns()) {
      int64_t rows = matrix.inPlace->expertRows;
      maps.push_back(launch.readAsTensor(
          buffer,
          {{rows, 2, slabColumns},
           {matrix.columns, matrix.sourceColumnBytes(), stage.depth()},
           {getShape(weight).front(), rows * matrix.sourceRowBytes(), 1}}));
      continue;
    }
    int64_t rows = getStaticElements(getTensorType(weight)) / matrix.columns;
    int64_t rowBytes = matrix.sourceRowBytes();
    int64_t run = matrix.warpRows() / laneRowStride;
    maps.push_back(launch.readAsTensor(
        buffer, {{matrix.columns, 2, slabColumns},
                 {laneRowStride, run * rowBytes, laneRowStride},
                 {run, rowBytes, rowsPerLane},
                 {rows / matrix.warpRows(), matrix.warpRows() * rowBytes,
                  consumerWarps}}));
  }
  return maps;
}

Panels::Panels(const Gemm &gemm, const Job &job)
    : gemm(gemm), stage(gemm.stage), job(job),
      starts(gemm.matmul.locate(gemm.launch, job.expert)) {}

Val Panels::locateExpert(int side) const {
  return side ? gemm.launch.read(gemm.matmul.weights.back()) + starts.back()
              : gemm.launch.read(gemm.matmul.weights.front()) + starts.front();
}

void Panels::copyTiles(const Ring::Cursor &cursor, int side, Val step) const {
  const PackedMatrix &matrix = stage.matrix(side);
  // An odd last panel comes twice, and its second results are dropped.
  Val index = stage.isGated() ? job.group
                              : min(job.group * 2 + side, matrix.panels() - 1);
  TileAddress panel = matrix.advance(
      matrix.locate(locateExpert(side), index * tilesPerPanel), step);
  cursor.copyBulk(cursor.data() + stage.panelOffset(side), panel.own,
                  matrix.panelStepBytes(), gemm.schedule.getStreamsWeights());
  // The next step wants the same spans.
  if (matrix.panelSpanBytes())
    cursor.copyBulk(cursor.data() + stage.spanOffset(side), panel.span,
                    matrix.panelSpanBytes(), /*evictFirst=*/false);
}

void Panels::copyBox(const Ring::Cursor &cursor, int side, int offset,
                     llvm::ArrayRef<Val> corner) const {
  cursor.copyBox(cursor.data() + (stage.panelOffset(side) + offset),
                 side ? gemm.maps.back() : gemm.maps.front(), corner,
                 gemm.clusterBlocks(), gemm.schedule.getStreamsWeights());
}

/// Rows past the matrix are the next one's or zeros, and their results dropped.
void Panels::copyRows(const Ring::Cursor &cursor, int side, Val step) const {
  const PackedMatrix &matrix = stage.matrix(side);
  auto [expertRows, firstRow, isColumnMajor] = *matrix.inPlace;
  Val firstWarp = job.expert * (expertRows / matrix.warpRows()) +
                  (firstRow / matrix.warpRows()) + job.group * consumerWarps;
  for (int slab = 0; slab < stage.rowBytes() / swizzleRowBytes; ++slab)
    copyBox(cursor, side, slab * panelSlabBytes,
            {step * stage.depth() + slab * slabColumns, 0,
             stage.isGated() ? 0 : side * rowsPerLane, firstWarp});
}

void Panels::copyColumns(const Ring::Cursor &cursor, int side, Val step) const {
  const PackedMatrix &matrix = stage.matrix(side);
  for (int warpgroup = 0; warpgroup < consumerWarpgroups; ++warpgroup) {
    Val rowTile = stage.firstTileOf(job.group, 4 * warpgroup) +
                  (stage.isGated() ? 0 : 4 * side);
    copyBox(cursor, side, warpgroup * stage.warpgroupBytes(),
            {rowTile * tileRows + matrix.inPlace->firstRow,
             step * stage.depth(), job.expert});
  }
}

int64_t Panels::bulkBytes() const {
  return gemm.copiesPanelPieces() ? 0 : stage.end() - stage.panelOffset(0);
}

/// In a cluster each block copies one of the panels to both.
void Panels::copyInBulk(const Ring::Cursor &cursor, Val step) const {
  if (gemm.copiesPanelPieces())
    return;
  for (int side : {0, 1}) {
    auto copy = [&] {
      if (stage.holdsColumns())
        copyColumns(cursor, side, step);
      else if (stage.holdsRows())
        copyRows(cursor, side, step);
      else
        copyTiles(cursor, side, step);
    };
    if (gemm.clusterBlocks() > 1)
      ifThen(rankInCluster() == side, copy);
    else
      copy();
  }
}

/// A tile has a piece for each thread.
void Panels::copyInPieces(const Ring::Cursor &cursor, Val step) const {
  if (!gemm.copiesPanelPieces())
    return;
  constexpr int piecesPerRow = swizzleRowBytes / pieceBytes;
  Val row = threadId() / piecesPerRow;
  Val piece = threadId() % piecesPerRow;
  for (int side : {0, 1}) {
    const PackedMatrix &matrix = stage.matrix(side);
    forRange(consumerWarps, [&](Val warp) {
      Val rowTile =
          min((job.group * consumerWarps + warp) * matrix.tilesPerWarp +
                  side * (matrix.tilesPerWarp - 1),
              matrix.tilesPerColumn() - 1);
      Val target =
          cursor.data() + (stage.panelOffset(side) +
                           swizzledOffset(warp * tileRows + row, piece));
      Val source = matrix.locateRows(locateExpert(side), rowTile, row, tileRows)
                       .front() +
                   (step * stage.rowBytes() + piece * pieceBytes);
      for (int slab = 0; slab < stage.rowBytes() / swizzleRowBytes; ++slab)
        copyPiece(target + slab * panelSlabBytes,
                  source + slab * swizzleRowBytes);
    });
  }
}

} // namespace moe::gen::hopper
