// The schedule of a layer on a GPU, where no tuning table gives one.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_GPU_COSTMODEL_H
#define MOE_LIB_CONVERSION_MOETOPLAN_GPU_COSTMODEL_H

#include "moe/Target/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe::gpu {

/// What holds for one range of token counts.
struct VariantSchedule {
  bool takesMatvec;
  /// The matvec chooses the experts itself, rather than wait for a launch.
  bool reroutes;
  int64_t matvecWarps;
  int tileHeight;
  /// The T for which the matvec and the router split their work.
  int64_t typicalTokens;
  bool batchInvariant;
  /// Whether experts typically have few rows, or very many.
  bool isNarrow = false;
  bool isCrowded = false;
};

/// What suits a matvec and a GEMM on the target.
struct Preferences {
  int64_t mostMatvecTokens;
  int64_t matvecWarps;
  /// The tile height for batches with up to `narrowRowsPerExpert`.
  int64_t narrowTileHeight;
  int64_t narrowRowsPerExpert;
  int64_t tallestTile;
  /// From here on the GEMM has another schedule; zero if it has none.
  int64_t crowdedRowsPerExpert = 0;
};

class CostModel {
public:
  CostModel(mlir::func::FuncOp function, const Schedule &given,
            const Preferences &preferred);

  llvm::SmallVector<int64_t> variantStarts() const;

  VariantSchedule scheduleFor(int64_t minTokens, int64_t maxTokens) const;

private:
  Schedule schedule;
  Preferences preferred;
  /// The longest batch in which experts have few rows.
  int64_t narrowTokens;
  /// The shortest in which they have very many.
  std::optional<int64_t> crowdedTokens;
};

} // namespace moe::gpu

#endif // MOE_LIB_CONVERSION_MOETOPLAN_GPU_COSTMODEL_H
