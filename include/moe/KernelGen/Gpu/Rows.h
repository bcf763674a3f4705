// The GPU kernels that move and add rows of activations.

#ifndef MOE_KERNELGEN_GPU_ROWS_H
#define MOE_KERNELGEN_GPU_ROWS_H

#include "moe/KernelGen/Gpu/Launch.h"

namespace moe::gen {

/// Rounds dense f32 rows to padded bf16 rows in `ColumnOrder::Operand`.
Launch stageOperand(mlir::Location location, Buffer source, Buffer staged,
                    int64_t rowsPerToken, int64_t width);

/// Dense f32 rows, or the padded bf16 rows that a GEMM writes.
struct Rows {
  Buffer buffer;
  bool fromGemm = false;
  /// If set, row i is at this table's entry i, and is zero where that is -1.
  Buffer position;
};

/// A `moe.combine` with `resultsPerToken` rows of results for each token.
struct WeightedSum {
  int64_t width;
  int64_t slots = 1;
  int64_t resultsPerToken = 1;
  Rows source;
  llvm::SmallVector<Buffer, 2> factors;
  llvm::SmallVector<Rows, 2> addends;
  Buffer result;
};

Launch sumRows(mlir::Location location, const WeightedSum &sum);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_ROWS_H
