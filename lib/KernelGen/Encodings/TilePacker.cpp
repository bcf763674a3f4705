#include "moe/KernelGen/Encodings/TilePacker.h"

#include "moe/KernelGen/Encodings/Decode.h"
#include "moe/KernelGen/Encodings/Fragment.h"
#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {

static constexpr int mantissaBits = 23;
static constexpr int exponentBias = 127;
/// Normalising gives a row's largest scale this exponent.
static constexpr int normalExponent = 24;

static Val powerOfTwo(Val exponent) {
  return bitcast((exponent + exponentBias) << mantissaBits, f32());
}

/// The exponent by which to normalise the scales of the row at `rowData`.
static Val findScaleShift(const PackedMatrix &matrix, Val rowData) {
  const Format &format = *matrix.tile.format;
  const Field &scale = format.scale.front();
  const auto &lanes = matrix.tile.atom.depth;
  Val largest = forRange(
      lanes.get(), matrix.columns / format.blockSize, lanes.count, Vals{0},
      [&](Val block, const Vals &last) {
        Val bits =
            emitBlockExpr(scale.bits, rowData + block * format.blockBytes, 0);
        return Vals{max(last[0], largestMagnitude(makeVector(
                                     {decodeField(scale.encoding, bits)})))};
      })[0];
  Val exponent = (lanes.reduce(largest, max) >> mantissaBits) - exponentBias;
  // The shift and the factor that undoes it must both be normal numbers.
  return min(max(normalExponent - exponent, -weightExponent - exponentBias),
             exponentBias);
}

static Val shiftScale(Encoding encoding, Val bits, Val shift) {
  Val shifted = bitcast(decodeField(encoding, bits) * powerOfTwo(shift), i32());
  if (encoding == Encoding::HalfE8M0)
    return (shifted >> mantissaBits) + 1;
  return shifted >> (32 - encodedBits(encoding));
}

/// Adds one of a lane's strands to its `words`. Padding is all zero bits,
/// which every format decodes to zero. `scaleShift` may be null.
static void packStrand(const PackedMatrix &matrix, int strand, Val rowData,
                       Val rowExists, Val firstStep, Val scaleShift,
                       Vals &words) {
  const TileLayout &tile = matrix.tile;
  const Format &format = *tile.format;
  Val firstColumn = matrix.firstColumn(
      firstStep, tile.atom.ownQuarter(strand / tile.atom.rowsPerLane()));
  auto read = [&](const Field &field, int offset) {
    // A strand's columns lie in one block, unless blocks are single floats.
    Val column =
        format.isQuantized()
            ? firstColumn
            : firstColumn + matrix.firstColumn(offset / 4, 0) + offset % 4;
    Val index = format.isQuantized() ? column % format.blockSize + offset : 0;
    Val exists = rowExists & (column < matrix.columns);
    Val block = select(exists, column, 0) / format.blockSize;
    Val bits =
        emitBlockExpr(field.bits, rowData + block * format.blockBytes, index);
    return select(exists, (bits - field.lowest) / field.step, 0);
  };
  auto put = [&](TileLayout::Place place, Val bits, int width) {
    Val masked = bits & llvm::maskTrailingOnes<uint32_t>(width);
    words[place.word] = words[place.word] | (masked << place.bit);
    if (place.bit + width > 32)
      words[place.word + 1] =
          words[place.word + 1] | (masked >> (32 - place.bit));
  };
  auto readEntry = [&](const TileLayout::Part &part, int column) {
    if (part.field->period > 1)
      return read(*part.field, column);
    Val signs = 0;
    for (int own = 0; own < tile.columnsPerStrand(); ++own)
      if (int bit = 4 * TileLayout::nibbleOf(own) + own / 8; bit < part.bits)
        signs = signs | (read(*part.field, own) << bit);
    return signs;
  };

  for (int column = 0; !format.grid && column < tile.columnsPerStrand();
       ++column) {
    Val code = read(format.element, column);
    for (auto [width, codeShift, place] : tile.pieces(strand, column))
      put(place, code >> codeShift, width);
  }
  for (const TileLayout::Part &part : tile.parts)
    for (int column = 0; part.bits && column < tile.columnsPerStrand();
         column += tile.columnsPerStrand() / part.count) {
      Val bits = readEntry(part, column);
      if (scaleShift && part.role == TileLayout::Part::Scale)
        bits = shiftScale(part.field->encoding, bits, scaleShift);
      put(tile.place(part, strand, column), bits, part.bits);
    }
}

Vals TilePacker::packStep(Val step, ArrayRef<Val> shifts) const {
  const TileLayout &tile = matrix.tile;
  const MatrixAtom &atom = tile.atom;
  Vals words(tile.words, constant(i32(), 0));
  for (int strand = 0; strand < atom.strands(); ++strand) {
    int index = strand % atom.rowsPerLane();
    Val row = matrix.sourceRow(rowTile, atom.ownRow(index));
    Val rowData = dataOf(atom.ownRow(index));
    auto pack = [&](Val, Vals last) {
      packStrand(matrix, strand, rowData, row < matrix.rows,
                 step * tile.steps(), shifts.empty() ? Val() : shifts[index],
                 last);
      return last;
    };
    // Without a branch, Vulkan's drivers start all strands' loads, and spill.
    words = atom.isScalar
                ? forRange(0, select(row < matrix.rows, 1, 0), 1, words, pack)
                : pack(0, words);
  }
  return matrix.storeWords(words, expert, rowTile, step);
}

Vals TilePacker::packSteps(Val first, int stride) const {
  const TileLayout &tile = matrix.tile;
  const MatrixAtom &atom = tile.atom;
  Vals shifts;
  for (int i = 0; tile.normalizesScales() && i < atom.rowsPerLane(); ++i) {
    Val row = matrix.sourceRow(rowTile, atom.ownRow(i));
    shifts.push_back(findScaleShift(matrix, dataOf(atom.ownRow(i))));
    ifThen(atom.depth.get() == 0, [&] {
      matrix.storeRowFactor(powerOfTwo(-weightExponent - shifts[i]), expert,
                            row);
    });
  }
  Vals bounds(matrix.storesRoots() ? atom.rowsPerLane() : 0, 0);
  return forRange(first, matrix.depthSteps(), stride, bounds,
                  [&](Val step, Vals last) {
                    TileFragments fragments(tile, packStep(step, shifts), {});
                    for (int strand = 0;
                         !last.empty() && strand < atom.strands(); ++strand) {
                      Val &bound = last[strand % atom.rowsPerLane()];
                      bound = max(bound, fragments.bound(strand));
                    }
                    return last;
                  });
}

void TilePacker::storeRoots(ArrayRef<Val> bounds) const {
  const MatrixAtom &atom = matrix.tile.atom;
  for (auto [i, own] : llvm::enumerate(bounds)) {
    Val bound = atom.depth.reduce(own, max);
    Val position =
        matrix.resultPosition(rowTile, atom.ownRow(static_cast<int>(i)));
    ifThen(atom.depth.get() == 0,
           [&] { matrix.storeRowFactor(rootFor(bound), expert, position); });
  }
}

/// A warp makes one tile, or all those of its rows.
Packing packWeights(Location location, const PackedMatrix &matrix,
                    int64_t experts, int64_t expertRows, int64_t firstRow) {
  Warp warp = matrix.tile.atom.warp();
  bool needsWholeRows = TilePacker::needsWholeRows(matrix);
  int64_t blocksPerPanel = needsWholeRows ? 1 : matrix.depthSteps();
  int64_t blocksPerExpert = matrix.panels() * blocksPerPanel;
  auto body = [&](ArrayRef<Val> operands, Val) {
    Val expert = blockId() / blocksPerExpert;
    Val panel = blockId() % blocksPerExpert / blocksPerPanel;
    Val rowTile = panel * tilesPerPanel + warp.id();
    auto dataOf = [&](Val row) {
      Val sourceRow = wide(expert) * expertRows + firstRow +
                      min(matrix.sourceRow(rowTile, row), matrix.rows - 1);
      return operands[0] + sourceRow * matrix.sourceRowBytes();
    };
    TilePacker packer{matrix, operands[1] + matrix.startOf(expert), rowTile,
                      dataOf};
    if (needsWholeRows)
      packer.storeRoots(packer.packSteps(0, 1));
    else
      packer.packStep(blockId() % blocksPerPanel);
  };
  return {buildKernel(location, "pack_weights", 2,
                      {{.threads = tilesPerPanel * warp.size}}, body),
          {blocksPerExpert},
          experts,
          matrix.expertBytes(),
          matrix.isScattered};
}

} // namespace moe::gen
