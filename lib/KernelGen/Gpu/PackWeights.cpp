// Repacks weights from the file's layout into tiles. A warp makes one tile.

#include "moe/KernelGen/Decode.h"
#include "moe/KernelGen/Gpu/Matmul.h"
#include "moe/KernelGen/Gpu/Warp.h"

using namespace mlir;

namespace moe::gen {

/// Adds a lane's columns of one row to its `words`. Padding is all zero bits,
/// which every format decodes to zero.
static void packHalf(const PackedMatrix &matrix, int half, Val rowData,
                     Val rowExists, Val firstColumn, Vals &words) {
  const TileLayout &tile = matrix.tile;
  const Format &format = *tile.format;
  auto read = [&](const Field &field, int offset) {
    // A lane's columns lie in one block, unless blocks are single floats.
    Val column = format.isQuantized() ? firstColumn : firstColumn + offset;
    Val index = format.isQuantized() ? column % format.blockSize + offset : 0;
    Val exists = rowExists & (column < matrix.columns);
    Val block = select(exists, column, 0) / format.blockSize;
    Val bits =
        emitBlockExpr(field.bits, rowData + block * format.blockBytes, index);
    return select(exists, bits, 0);
  };
  auto put = [&](TileLayout::Place place, Val bits, int width) {
    Val masked = bits & llvm::maskTrailingOnes<uint32_t>(width);
    words[place.word] = words[place.word] | (masked << place.bit);
  };

  for (int column = 0; column < tile.columnsPerLane(); ++column) {
    Val code = read(format.element, column);
    for (auto [width, codeShift, place] : tile.pieces(half, column))
      put(place, code >> codeShift, width);
  }
  for (const TileLayout::Factor &factor : tile.factors)
    for (int column = 0; column < tile.columnsPerLane();
         column += tile.columnsPerLane() / factor.count)
      put(tile.place(factor, half, column), read(*factor.field, column),
          8 * factor.bytes);
}

static void storeRecords(const TileLayout &tile, ArrayRef<Val> words,
                         Val destination) {
  for (const TileLayout::Record &record : tile.records) {
    Val value = makeVector(words.take_front(record.words()));
    words = words.drop_front(record.words());
    if (record.bytes < 4)
      value = convert(value, integer(8 * record.bytes));
    ifThen(laneId() % record.lanesSharing == 0, [&] {
      Val owner = laneId() / record.lanesSharing;
      storeAligned(value, destination + (record.offset + owner * record.bytes));
    });
  }
}

std::pair<func::FuncOp, plan::Grid> packWeights(Location location,
                                                const PackedMatrix &matrix,
                                                int64_t expertRows,
                                                int64_t firstRow) {
  int64_t blocksPerExpert = matrix.panels() * matrix.depthSteps();
  auto body = [&](ArrayRef<Val> operands, Val) {
    Val expert = blockId() / blocksPerExpert;
    Val panel = blockId() % blocksPerExpert / matrix.depthSteps();
    Val depthStep = blockId() % matrix.depthSteps();
    Val rowTile = panel * tilesPerPanel + warpId();
    Val firstColumn =
        firstColumnOfStep(depthStep * matrix.tile.steps(), laneId() % 4);

    Vals words(matrix.tile.words, constant(i32(), 0));
    for (int half : {0, 1}) {
      Val row = matrix.sourceRow(rowTile, laneId() / 4 + 8 * half);
      Val sourceRow =
          wide(expert) * expertRows + firstRow + min(row, matrix.rows - 1);
      Val rowData = operands[0] +
                    sourceRow * matrix.tile.format->rowBytes(matrix.columns);
      packHalf(matrix, half, rowData, row < matrix.rows, firstColumn, words);
    }
    storeRecords(matrix.tile, words,
                 operands[1] + matrix.tileOffset(expert, rowTile) +
                     wide(depthStep) * matrix.panelStepBytes());
  };
  return {buildKernel(location, "pack_weights", 2,
                      {.threads = tilesPerPanel * warpSize()}, body),
          {blocksPerExpert}};
}

} // namespace moe::gen
