// The stages in shared memory through which a block's warps share its tokens.

#ifndef MOE_LIB_KERNELGEN_GPU_MULTISTAGE_TOKENRING_H
#define MOE_LIB_KERNELGEN_GPU_MULTISTAGE_TOKENRING_H

#include "moe/KernelGen/Encodings/PackedLayout.h"

namespace moe::gen {

/// A stage holds one depth step of each token's row, in pieces of 16 bytes.
struct RingShape {
  static constexpr int pieceBytes = 16;
  /// A piece is two steps of one quarter.
  static constexpr int stepsPerPiece = 2;

  /// The pieces that shared memory serves at once.
  static constexpr int piecesInBanks = 8;

  bool copiesAsync;
  int threads;
  int depth;
  int height;
  /// The rows that the lanes of so many pieces read from.
  int rowsReadTogether;
  int stages;
  /// Its rows are `RoundedRun`s, and not 16-bit floats.
  bool isRounded;
  /// The same piece of each quarter lie side by side, and a row is padded
  /// rather than swizzled. Cooperative matrices need that, and Intel's
  /// addresses do.
  bool isPadded;
  bool isCramped;

  int rowBytes() const { return isRounded ? RoundedRun::bytes : depth * 2; }
  int pitch() const { return rowBytes() + (isPadded ? pieceBytes : 0); }
  int piecesPerRow() const { return rowBytes() / pieceBytes; }
  int piecesPerQuarter() const { return piecesPerRow() / quarters; }
  int rowsPerPass() const { return threads / piecesPerRow(); }
  /// The pieces that each thread copies for so many rows.
  int passes(int rows) const {
    return llvm::divideCeilSigned(rows, rowsPerPass());
  }
  int stageBytes() const { return passes(height) * rowsPerPass() * pitch(); }
};

/// Fills stages by asynchronous copies or, without those, through registers.
class TokenRing {
public:
  /// Starts on the first steps of `rows` rows of `input`, in the order of
  /// the matrix's columns. `inputRowOf` gives each one's place in it.
  TokenRing(const RingShape &shape, Val memory, Val input,
            const PackedMatrix &matrix, int rows,
            llvm::function_ref<Val(Val)> inputRowOf);

  /// Every thread does this for each depth step in turn. `use` reads the step's
  /// stage while the copies of a later one are under way.
  void advance(Val step, llvm::function_ref<void()> use) const;

  const RingShape &getShape() const { return shape; }
  /// Of a piece of a quarter of the row `firstRow + row`. `firstRow` is a
  /// multiple of `rowsReadTogether`.
  Val locate(Val step, int firstRow, Val row, Val quarter, int piece) const;
  /// Of a `RoundedRun`'s part that begins at `offset`, in such a row.
  Val locateRounded(Val step, int firstRow, Val row, Val offset) const;

private:
  Val offsetOf(Val row, Val piece) const;
  Val stageOf(Val step) const;
  Val sourceOf(Val step, int pass) const;
  Val destinationOf(Val step, int pass) const;
  Val copies(Val condition) const;
  void startCopies(Val step) const;
  Vals loadPieces(Val step) const;
  void storePieces(Val step, llvm::ArrayRef<Val> pieces) const;

  RingShape shape;
  const PackedMatrix &matrix;
  Val memory, input;
  int64_t width;
  Vals inputRows;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_MULTISTAGE_TOKENRING_H
