// Activations in a GPU's memory.

#ifndef MOE_KERNELGEN_ENCODINGS_ROWS_H
#define MOE_KERNELGEN_ENCODINGS_ROWS_H

#include "moe/Dialect/Moe/Decisions.h"
#include "moe/KernelGen/Builder/Launch.h"

namespace moe::gen {

/// Columns are permuted within runs of this many, and padded to whole runs.
constexpr int columnRun = 128;

inline int64_t paddedWidth(int64_t width) {
  return static_cast<int64_t>(llvm::alignTo(width, columnRun));
}

/// Each run of a block-scaled row: four blocks of 32 bytes, their f32 scales,
/// and the bf16 sum of each half of each. The halves of a block alternate by
/// words.
struct RoundedRun {
  static constexpr int block = 32;
  static constexpr int scales = columnRun;
  static constexpr int sums = scales + 16;
  static constexpr int bytes = sums + 16;

  /// Where a block has the word of four columns from `column` on.
  static constexpr int wordOf(int column) {
    return column % 16 / 4 * 2 + column / 16;
  }
};

/// The column that is kept at `position`.
Val columnAt(ColumnOrder order, Val position);

/// Rows of floats in a buffer that is aligned to 16 bytes.
struct Rows {
  Buffer buffer;
  /// Null for dense f32.
  RowsAttr encoding;
  /// Of sorted rows: row i is at this table's entry i, or is zero for -1.
  Buffer position;
  /// Of scaled rows: the square root of each one's scale. See `RowScale.h`.
  Buffer roots;

  bool has(RowTraits trait) const { return encoding && encoding.has(trait); }
  mlir::Type element() const {
    return encoding ? encoding.getElement() : f32();
  }
  int64_t storedWidth(int64_t width) const {
    if (has(RowTraits::BlockScaled))
      return paddedWidth(width) / columnRun * RoundedRun::bytes;
    return has(RowTraits::Padded) ? paddedWidth(width) : width;
  }
  /// The address of a stored row, given the buffer's.
  Val rowAt(Val base, Val row, int64_t width) const {
    return base + wide(row) * (storedWidth(width) * byteSize(element()));
  }
};

/// `lanes` values of `element` from column `first` on of a dense row of
/// `width`, and zeros past its end. `first` is a multiple of `lanes`.
Val loadPadded(mlir::Type element, Val row, Val first, int lanes,
               int64_t width);

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_ROWS_H
