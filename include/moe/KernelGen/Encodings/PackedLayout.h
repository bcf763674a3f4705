// What `#moe.tiles` means: weights as the matrix instructions need them.

#ifndef MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H
#define MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H

#include "moe/KernelGen/Encodings/TileLayout.h"

namespace moe::gen {

/// The rows that one copy brings to shared memory. Matrices are padded to it.
constexpr int panelRows = 128;
constexpr int tilesPerPanel = panelRows / tileRows;

/// The experts' matrices, stored as [expert][panel][depth step][tile]. A
/// panel's spans follow every second step. Each expert's tiles may be followed
/// by a power of two for each row, as its exponent byte. If rows are scaled,
/// that is the square root of the scale, by output position. If scales are
/// normalised, it is the factor of the row's sums, by row of the matrix.
///
/// Rows are permuted too, so that the results that a lane holds for one token
/// are neighbours in the output and leave in one store.
struct PackedMatrix {
  TileLayout tile;
  int64_t rows;
  int64_t columns;
  /// The tiles whose results one warp stores together: 1 or 2.
  int tilesPerWarp;
  ColumnOrder resultOrder;
  bool isScattered;
  /// Floats that might stay in place are multiplied alike if they are packed,
  /// which gives the same bits: in pieces of eight columns, with no stored
  /// roots.
  bool isAsInPlace;
  /// Set if nothing is packed: the matrix is some rows of each of these
  /// experts of the tensor.
  struct Source {
    int64_t expertRows;
    int64_t firstRow;
  };
  std::optional<Source> inPlace;

  int64_t panels() const { return paddedWidth(rows) / panelRows; }
  int64_t tilesPerColumn() const { return panels() * tilesPerPanel; }
  int64_t depthSteps() const { return paddedWidth(columns) / tile.depth; }
  int64_t panelStepBytes() const { return int64_t{tilesPerPanel} * tile.bytes; }
  int64_t panelSpanBytes() const {
    return int64_t{tilesPerPanel} * tile.spanBytes;
  }
  int64_t panelBytes() const {
    return depthSteps() * panelStepBytes() +
           depthSteps() / 2 * panelSpanBytes();
  }
  int64_t tilesBytes() const { return panels() * panelBytes(); }
  bool storesRoots() const { return tile.scalesRows() && !isAsInPlace; }
  int64_t expertBytes() const {
    bool hasRowFactors = storesRoots() || tile.normalizesScales();
    return tilesBytes() + (hasRowFactors ? paddedWidth(rows) : 0);
  }

  int64_t sourceRowBytes() const { return tile.format->rowBytes(columns); }

  /// The first of a quarter's four columns in a row's `step`th step.
  Val firstColumn(Val step, Val quarter) const;

  /// An expert's byte offset, if all lie one after the other.
  Val startOf(Val expert) const;
  /// A tile's first depth step, in the expert at `expert`. `rowTile` counts all
  /// panels.
  TileAddress locate(Val expert, Val rowTile) const;
  TileAddress advance(const TileAddress &first, Val steps) const;
  /// The lane's words of the tile so many `steps` after `first`.
  Vals loadWords(const TileAddress &first, Val steps) const;
  /// The position in the output of the result of a tile's row.
  Val resultPosition(Val rowTile, Val row) const;
  Val loadRowFactor(Val expert, Val index) const;
  void storeRowFactor(Val factor, Val expert, Val index) const;
  /// The reciprocal scales of the lane's rows of a tile; none unless they are
  /// stored.
  Vals loadShrinks(Val expert, Val rowTile) const;
  /// The matrix row that a tile's row holds; `rows` or more for padding.
  Val sourceRow(Val rowTile, Val row) const {
    return columnAt(resultOrder, resultPosition(rowTile, row));
  }
};

using PackedMatrices = llvm::SmallVector<PackedMatrix, 2>;
bool mayStayInPlace(const Target &target, GroupedMatmulOp op);
/// The op's weights, in their `moe.layouts`.
PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op);

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H
