// Hopper's grouped GEMM.

#ifndef MOE_KERNELGEN_GPU_WARPGROUPGEMM_H
#define MOE_KERNELGEN_GPU_WARPGROUPGEMM_H

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

/// A job's description has only so many bits for these.
constexpr int mostDepthParts = 15;
constexpr int mostSplitJobs = (1 << 15) - 1;
/// In a cluster, each part of a job needs more depth steps than this.
constexpr int mostWarpgroupStages = 8;

/// Whether a block's registers and shared memory hold so many rows.
bool fitsWarpgroups(const Target &target, const PackedMatrices &matrices,
                    int64_t tileHeight, int64_t residentBlocks);
/// A bound on the jobs for so many tokens, counting each block of a cluster.
int64_t countWarpgroupJobs(GroupedMatmulOp op, const PackedMatrices &matrices,
                           WarpgroupGemmAttr schedule, int64_t tokens);

/// What `SortedPairs::flags` must hold.
int64_t countFlags(WarpgroupGemmAttr schedule);
int64_t partialSumBytes(WarpgroupGemmAttr schedule);

/// The input is padded, permuted bf16 rows, and the result padded bf16 rows. A
/// tile of `sorted` has the rows of a whole cluster. A dense matmul has no
/// tables, and cannot be split.
Launch warpgroupGemm(const Matmul &matmul, WarpgroupGemmAttr schedule,
                     const SortedPairs &sorted, Buffer partialSums);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_WARPGROUPGEMM_H
