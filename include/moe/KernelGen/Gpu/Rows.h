// The GPU kernels that move and add rows of activations.

#ifndef MOE_KERNELGEN_GPU_ROWS_H
#define MOE_KERNELGEN_GPU_ROWS_H

#include "moe/KernelGen/Encodings/Rows.h"

namespace moe::gen {

/// A copy of rows in a padded encoding. They keep the order in which they are
/// stored, unless `staged` has positions: each then goes to so many `copies`.
struct Staging {
  Rows source;
  Rows staged;
  int64_t rowsPerToken;
  int64_t width;
  int64_t copies = 1;
};

Launch stageRows(const Target &target, mlir::Location location,
                 const Staging &staging);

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
