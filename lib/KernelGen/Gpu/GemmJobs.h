// What grouped GEMMs share: how they cut their work, and how they store it.

#ifndef MOE_LIB_KERNELGEN_GPU_GEMMJOBS_H
#define MOE_LIB_KERNELGEN_GPU_GEMMJOBS_H

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

/// Some sorted rows of one expert, by one group of its weights' rows.
struct GemmJob {
  Val expert, firstRow, rows, group;
};

/// The jobs of a GEMM whose weights are cut into `groups`.
struct GemmJobs {
  /// The address of `SortedPairs::tiles`; null for a dense matmul.
  Val table;
  Val tokens;
  int height;
  int64_t groups;

  static plan::Grid most(const Matmul &matmul, int height, int64_t groups);
  Val count() const;
  /// Within an expert the tiles vary fastest, so that blocks which run together
  /// read the same weights.
  GemmJob at(Val index) const;
};

/// Bisects `widths` for the narrowest that holds `rows`. `body` gets it and the
/// next narrower one, or zero.
void atNarrowestWidth(Val rows, llvm::ArrayRef<int> widths,
                      llvm::function_ref<void(int, int)> body,
                      int narrower = 0);

/// The results of a warp's two tiles: one of each matrix, or two of the one.
/// Each has those of the atom for every run of its columns.
using TileSums = std::array<Vals, 2>;

struct GemmRows {
  Launch &launch;
  const Matmul &matmul;
  const SortedPairs &sorted;

  /// The (token, slot) pair of a sorted row.
  Val pairOf(Val row) const;
  Val inputRowOf(Val row) const;
  /// Runs the epilogue and stores bf16 or f32. `rowTile` is the warp's first,
  /// and the job has more than `fullRows` rows. `roots` are those of the lane's
  /// rows of each tile, if they are scaled and not stored.
  void store(const GemmJob &job, Val rowTile, const TileSums &sums,
             int fullRows, const std::array<Vals, 2> &roots = {}) const;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_GEMMJOBS_H
