// What `#moe.tiles` means: weights as the matrix instructions need them.

#ifndef MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H
#define MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H

#include "moe/KernelGen/Encodings/TileLayout.h"

namespace moe::gen {

/// The rows that one copy brings to shared memory. Matrices are padded to it.
constexpr int panelRows = 128;
constexpr int tilesPerPanel = panelRows / tileRows;
/// A lane loads so many columns of a plain row at once.
constexpr int pieceColumns = 8;
/// A cache line of a column. With half of one, the matvec takes 1.1 to 1.4
/// times as long.
constexpr int columnLineRows = 64;

/// The experts' matrices, stored as [expert][panel][depth step][tile]. A
/// panel's spans follow every second step, but the scales of whole panels
/// follow all tiles. Each expert's tiles may be followed by a power of two for
/// each row, as its exponent byte. If rows are scaled, that is the square root
/// of the scale, by output position. If scales are normalised, it is the factor
/// of the row's sums, by row of the matrix.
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
  /// Floats that might stay in place have no tiles and no stored roots. A copy
  /// of them is padded rows, which are multiplied alike and give the same bits.
  bool hasPlainRows;
  /// Set if nothing is packed: the matrix is some rows of each of these
  /// experts of the tensor.
  struct Source {
    int64_t expertRows;
    int64_t firstRow;
    bool isColumnMajor;
  };
  std::optional<Source> inPlace;

  /// No copy can permute the rows of such a matrix.
  bool hasColumns() const { return inPlace && inPlace->isColumnMajor; }
  /// The results of a block of the matvec, and its blocks for one pair.
  int matvecRows() const { return hasColumns() ? columnLineRows : tileRows; }
  int64_t matvecBlocks() const {
    return (hasColumns() ? rows : paddedWidth(rows)) / matvecRows();
  }

  int64_t panels() const { return paddedWidth(rows) / panelRows; }
  int64_t tilesPerColumn() const { return panels() * tilesPerPanel; }
  int64_t depthSteps() const { return paddedWidth(columns) / tile.depth; }
  int64_t panelStepBytes() const { return int64_t{tilesPerPanel} * tile.bytes; }
  /// No bulk copy is shorter than 16 bytes.
  int64_t panelSpanBytes() const {
    return tile.sharesScaleInPanel() ? 16
                                     : int64_t{tilesPerPanel} * tile.spanBytes;
  }
  /// Where a tile has its span, if those of panels lie one after the other.
  Val spanOf(Val rowTile) const {
    return tile.sharesScaleInPanel()
               ? rowTile / tilesPerPanel * panelSpanBytes()
               : rowTile * tile.spanBytes;
  }
  int64_t panelBytes() const {
    return depthSteps() * panelStepBytes() +
           (tile.sharesScaleInPanel() ? 0
                                      : depthSteps() / 2 * panelSpanBytes());
  }
  int64_t tilesBytes() const {
    int64_t scales = tile.sharesScaleInPanel() ? panels() * depthSteps() : 0;
    return panels() * panelBytes() +
           llvm::alignToPowerOf2(scales * panelSpanBytes(), 128);
  }
  bool storesRoots() const { return tile.scalesRows() && !hasPlainRows; }
  int64_t expertBytes() const {
    bool hasRowFactors = storesRoots() || tile.normalizesScales();
    return tilesBytes() + (hasRowFactors ? paddedWidth(rows) : 0);
  }

  int64_t sourceRowBytes() const { return tile.format->rowBytes(columns); }
  int64_t sourceColumnBytes() const {
    return tile.format->rowBytes(inPlace->expertRows);
  }

  /// The rows whose results one warp stores together.
  int warpRows() const { return tilesPerWarp * tileRows; }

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
  /// Gives the words as loading would.
  Vals storeWords(const Vals &words, Val expert, Val rowTile, Val step) const;
  /// Of plain rows: a tile's row `first`, which is below `step`, and each
  /// `step`th after it. Padding may repeat other rows.
  Vals locateRows(Val expert, Val rowTile, Val first, int step) const;
  /// The position in the output of the result of a tile's row.
  Val resultPosition(Val rowTile, Val row) const;
  /// From the first of a lane's results for one token to its `index`th. Of
  /// columns, a warpgroup's tiles are neighbours, and not a warp's.
  int resultOffset(int index) const {
    return hasColumns() ? index % 2 * (tileRows / 2) + index / 2 * 4 * tileRows
                        : index;
  }
  Val loadRowFactor(Val expert, Val index) const;
  void storeRowFactor(Val factor, Val expert, Val index) const;
  /// The reciprocal scales of the lane's rows of a tile; none unless they are
  /// stored.
  Vals loadShrinks(Val expert, Val rowTile) const;
  /// The matrix row that a tile's row holds; `rows` or more for padding.
  Val sourceRow(Val rowTile, Val row) const {
    return columnAt(resultOrder, resultPosition(rowTile, row));
  }

private:
  Val loadPiece(Val row, Val column) const;
  void forEachPiece(
      const TileAddress &first, Val steps,
      llvm::function_ref<void(Val row, Val column, llvm::ArrayRef<int> words)>
          body) const;
};

using PackedMatrices = llvm::SmallVector<PackedMatrix, 2>;
bool mayStayInPlace(const Target &target, GroupedMatmulOp op);
/// The op's weights, in their `moe.layouts`.
PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op);

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H
