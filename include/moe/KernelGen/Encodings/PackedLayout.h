// What `#moe.tiles` means: weights as the matrix instructions need them.
//
// A product does not depend on the order of its terms, so each run of 128
// columns is permuted until every lane of a fragment holds 32 neighbours. They
// share their scale, which the lane then decodes once rather than four times.

#ifndef MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H
#define MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H

#include "moe/Format/Format.h"
#include "moe/KernelGen/Atoms/MatrixAtom.h"
#include "moe/KernelGen/Encodings/Rows.h"

namespace moe::gen {

/// The rows that one copy brings to shared memory. Matrices are padded to it.
constexpr int panelRows = 128;
constexpr int tilesPerPanel = panelRows / tileRows;

/// The first of a quarter's four neighbouring columns in a row's `step`th step.
Val firstColumnOfStep(Val step, Val quarter);

/// A tile holds 16 rows by `depth` columns as what each lane will load: its
/// strands of the atom. Codes are split into planes of 8, 4, 2 and 1 bits. The
/// bits of the factors follow, unchanged.
class TileLayout {
public:
  /// Bytes that are loaded with one instruction.
  struct Record {
    int offset = 0;
    int bytes = 0;
    /// The lanes with the same rows share it.
    bool isShared = false;
    int words() const { return (bytes + 3) / 4; }
  };
  /// Where bits are among a lane's words, which are its records' in order.
  struct Place {
    int word;
    int bit;
  };
  struct Plane {
    int width;
    int codeShift; ///< The code's bit that is the plane's lowest.
    int firstWord;
  };
  /// `width` bits of a code, from `codeShift` up.
  struct Piece {
    int width;
    int codeShift;
    Place place;
  };
  struct Factor {
    enum Role : uint8_t { Scale, Offset, Zero };
    const Field *field;
    Role role;
    int bytes;
    int count;   ///< In each strand.
    int strands; ///< Those of a lane that have their own.
    int firstWord = 0;
    int firstByte = 0;
  };

  TileLayout(const Format &format, int depth, const MatrixAtom &atom);

  int steps() const { return depth / stepColumns; }
  int columnsPerStrand() const { return depth / quarters; }
  /// Whether rows are scaled as they are decoded; see `RowScale.h`.
  bool scalesRows() const { return atom.element.isF16(); }
  /// Whether packing moves a power of two out of each row's scales, since these
  /// have more range than decoding to bf16 leaves them.
  bool normalizesScales() const;
  /// Whether codes are 4-bit floats for a bf16 atom. Their bits are then placed
  /// so that shifts and masks make them bf16, with no look-up.
  bool holdsE2M1() const;
  llvm::SmallVector<Piece, 3> pieces(int strand, int column) const;
  Place place(const Plane &plane, int strand, int column) const;
  Place place(const Factor &factor, int strand, int column) const;

  /// The address of the lane's copy of a record.
  Val addressOf(const Record &record, Val tile) const;
  Vals loadWords(Val tile) const;

  const Format *format;
  int depth;
  MatrixAtom atom;
  int bytes = 0;
  int words = 0;
  llvm::SmallVector<Record> records;
  llvm::SmallVector<Plane, 2> planes;
  llvm::SmallVector<Factor, 4> factors;

private:
  void addRecord(int size, bool isShared);
  void addPlanes();
  void addFactors(bool isShared);
};

/// The experts' matrices, stored as [expert][panel][depth step][tile]. Each
/// expert's tiles may be followed by one f32 per row. If rows are scaled, that
/// is the square root of the scale, by output position. If scales are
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

  int64_t panels() const { return paddedWidth(rows) / panelRows; }
  int64_t tilesPerColumn() const { return panels() * tilesPerPanel; }
  int64_t depthSteps() const { return paddedWidth(columns) / tile.depth; }
  int64_t panelStepBytes() const { return int64_t{tilesPerPanel} * tile.bytes; }
  int64_t tilesBytes() const {
    return panels() * depthSteps() * panelStepBytes();
  }
  int64_t expertBytes() const {
    bool hasRowFactors = tile.scalesRows() || tile.normalizesScales();
    return tilesBytes() + (hasRowFactors ? 4 * paddedWidth(rows) : 0);
  }

  int64_t sourceRowBytes() const { return tile.format->rowBytes(columns); }

  /// An expert's byte offset, if all are packed one after the other.
  Val startOf(Val expert) const { return wide(expert) * expertBytes(); }
  /// The byte offset of a tile's first depth step, in the expert that begins at
  /// `start`. `rowTile` counts all panels.
  Val tileOffset(Val start, Val rowTile) const;
  /// The position in the output of the result of a tile's row.
  Val resultPosition(Val rowTile, Val row) const;
  Val rowFactorOffset(Val start, Val index) const {
    return start + tilesBytes() + index * 4;
  }
  /// The reciprocal scales of the lane's rows of a tile; none if unscaled.
  Vals loadShrinks(Val weights, Val start, Val rowTile) const;
  /// The matrix row that a tile's row holds; `rows` or more for padding.
  Val sourceRow(Val rowTile, Val row) const {
    return columnAt(resultOrder, resultPosition(rowTile, row));
  }
};

using PackedMatrices = llvm::SmallVector<PackedMatrix, 2>;
/// The op's weights, in their `moe.layouts`.
PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op);

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_PACKEDLAYOUT_H
