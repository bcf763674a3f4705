// Where the bits of a tile of weights lie, as the matrix instructions need
// them.
//
// A product does not depend on the order of its terms, so each run of 128
// columns is permuted until every lane of a fragment holds 32 neighbours. They
// share their scale, which the lane then decodes once rather than four times.

#ifndef MOE_KERNELGEN_ENCODINGS_TILELAYOUT_H
#define MOE_KERNELGEN_ENCODINGS_TILELAYOUT_H

#include "moe/Format/Format.h"
#include "moe/KernelGen/Atoms/MatrixAtom.h"
#include "moe/KernelGen/Encodings/Rows.h"

namespace moe::gen {

/// The first of a quarter's four neighbouring columns in a row's `step`th step.
Val firstColumnOfStep(Val step, Val quarter);

/// A span holds the fields that two tiles of the same rows share, or the scale
/// that a panel's tiles share.
/// Plain rows have only the starts of the lane's rows.
struct TileAddress {
  Val own;
  Val span;
  Vals rows = {};
};

/// A tile holds 16 rows by `depth` columns as what each lane will load: its
/// strands of the atom. Codes are split into planes of 8, 4, 2 and 1 bits, or
/// stay points of their grid. The fields follow with no gaps, and lanes share
/// those that hold for all of them, so no bit of the file is stored twice.
class TileLayout {
public:
  /// Bits that are loaded at once, for each lane or each `sharers` lanes.
  struct Record {
    int offset;
    int bits;
    int sharers;
    bool isInSpan;
    int firstWord;

    /// No load has its size, so it is cut from the words around it.
    bool isOdd() const { return bits < 8 || !llvm::isPowerOf2_32(bits); }
    int words() const { return bits >= 32 ? bits / 32 : 32 % bits ? 2 : 1; }
  };
  /// Where bits begin among a lane's words, which are its records' in order.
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
  /// A field's entries.
  struct Part {
    enum Role : uint8_t { Scale, Offset, Zero, Point, Sign };
    const Field *field;
    Role role;
    /// Of an entry. One holds all of a strand's signs, if each element has one.
    int bits;
    int count;   ///< In each strand.
    int strands; ///< Those of a lane that have their own.
    int firstBit = 0;

    bool isFactor() const { return role < Point; }
  };

  TileLayout(const Format &format, int depth, const MatrixAtom &atom);

  int steps() const { return depth / stepColumns; }
  int columnsPerStrand() const { return depth / quarters; }
  /// The neighbouring columns that share all their factors.
  int groupColumns() const;
  /// Whether rows are scaled as they are decoded; see `RowScale.h`.
  bool scalesRows() const {
    return atom.element.isF16() && format->element.encoding != Encoding::F16;
  }
  /// The best way to multiply the tile by a single token.
  MatrixAtom atomForOneColumn() const;
  /// Whether packing moves a power of two out of each row's scales, since these
  /// have more range than decoding to bf16 leaves them.
  bool normalizesScales() const;
  bool sharesScaleInPanel() const { return !format->rowwiseName.empty(); }
  /// Whether codes are 4-bit floats. Their bits are then placed so that shifts
  /// and masks make them bf16 for such an atom, or else f16, with no look-up.
  bool holdsE2M1() const;
  llvm::SmallVector<Piece, 3> pieces(int strand, int column) const;
  Place place(const Plane &plane, int strand, int column) const;
  Place place(const Part &part, int strand, int column) const;
  /// The nibble of a column's code among those of its eight.
  static int nibbleOf(int column);
  /// Null if there is none.
  const Part *find(Part::Role role) const;

  Vals loadWords(const TileAddress &tile) const;
  /// At least `width` bits, in the low bits of an i32. Loads do none of this
  /// work, since it would wait for them.
  Val read(llvm::ArrayRef<Val> loaded, Place place, int width) const;
  /// Gives the words as loading would. `withSpan` says whether to store that.
  Vals storeWords(Vals packed, const TileAddress &tile, Val withSpan) const;

  const Format *format;
  int depth;
  MatrixAtom atom;
  int bytes = 0;
  int spanBytes = 0;
  int words = 0;
  llvm::SmallVector<Plane, 2> planes;
  llvm::SmallVector<Part, 4> parts;

private:
  int addPlanes();
  void addPart(const Field &field, Part::Role role);
  void addGroup(int sharers, bool isInSpan, int usedBits);
  Val addressOf(const Record &record, const TileAddress &tile) const;
  Val firstBitOf(const Record &odd) const;
  Val readWord(llvm::ArrayRef<Val> loaded, int word) const;
  void storeOdd(const Record &record, Val own, Val tile) const;

  llvm::SmallVector<Record> records;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_TILELAYOUT_H
