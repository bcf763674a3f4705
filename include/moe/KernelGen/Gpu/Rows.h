// The GPU kernels that move and add rows of activations.

#ifndef MOE_KERNELGEN_GPU_ROWS_H
#define MOE_KERNELGEN_GPU_ROWS_H

#include "moe/KernelGen/Gpu/Launch.h"
#include "moe/KernelGen/Gpu/PackedLayout.h"

namespace moe::gen {

enum class Precision : uint8_t { F32, F16, BF16 };

/// Rows of floats in a buffer that is aligned to 16 bytes.
struct Rows {
  Buffer buffer;
  Precision precision = Precision::F32;
  /// Rows have their `paddedWidth`, as a GEMM writes them.
  bool isPadded = false;
  /// If set, row i is at this table's entry i, and is zero where that is -1.
  Buffer position;

  mlir::Type element() const;
  /// The address of a stored row, given the buffer's.
  Val rowAt(Val base, Val row, int64_t width) const;
};

/// `lanes` values of `element` from column `first` on of a dense row of
/// `width`, and zeros past its end. `first` is a multiple of `lanes`.
Val loadPadded(mlir::Type element, Val row, Val first, int lanes,
               int64_t width);

/// Rounds dense rows to padded bf16 rows in `order`.
Launch stageOperand(mlir::Location location, const Rows &source, Buffer staged,
                    int64_t rowsPerToken, int64_t width,
                    ColumnOrder order = ColumnOrder::Operand);

/// A `moe.combine` with `resultsPerToken` rows of results for each token.
struct WeightedSum {
  int64_t width;
  int64_t slots = 1;
  int64_t resultsPerToken = 1;
  Rows source;
  llvm::SmallVector<Buffer, 2> factors;
  llvm::SmallVector<Rows, 2> addends;
  Rows result;
};

Launch sumRows(mlir::Location location, const WeightedSum &sum);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_ROWS_H
