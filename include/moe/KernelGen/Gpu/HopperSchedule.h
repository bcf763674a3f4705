// Hopper's grouped GEMM, and the choices that it leaves to the cost model.

#ifndef MOE_KERNELGEN_GPU_HOPPERSCHEDULE_H
#define MOE_KERNELGEN_GPU_HOPPERSCHEDULE_H

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

struct HopperSchedule {
  /// With 2, a cluster shares each tile's rows and loads its weights once. The
  /// op must not be dense, and each part of a job needs more than 8 steps.
  int clusterBlocks = 1;
  /// Few jobs read the same weights, so L2 should drop those first.
  bool streamsWeights = false;
  /// Jobs that would leave blocks idle are split into this many parts (up to
  /// 15) along the depth, and each part hands its sums over to the next.
  int depthParts = 1;
  /// The most jobs to split, counting each block of a cluster.
  int handovers = 0;
  /// Otherwise a part starts from the last one's sums, which changes no bit.
  /// Parts that run together change the order of the sum, so `handovers` must
  /// then cover all jobs: no token's bits may depend on another's experts.
  bool partsRunTogether = false;

  /// What `SortedPairs::flags` must hold.
  int64_t flags() const;
  int64_t partialSumBytes(int tileHeight) const;
};

/// The nearest to `wanted` of the numbers of rows that one block can take.
int hopperTileHeight(llvm::ArrayRef<PackedMatrix> matrices, int wanted);
/// The jobs into which one tile is cut.
int64_t hopperJobsPerTile(llvm::ArrayRef<PackedMatrix> matrices);

/// For many tokens. The input is padded bf16 rows in `ColumnOrder::Operand`,
/// in sorted order if `inputIsSorted`. The result is padded bf16 rows in sorted
/// order. A dense matmul takes only `tileHeight` from `sorted`, and cannot be
/// split.
Launch hopperGemm(const Matmul &matmul, const SortedPairs &sorted,
                  bool inputIsSorted, const HopperSchedule &schedule,
                  Buffer partialSums);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_HOPPERSCHEDULE_H
