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

/// It decodes to bf16, or takes 16-bit floats as they are.
bool suitsWarpgroups(const Target &target, const PackedMatrices &matrices);
bool canMultiplyFp8(const PackedMatrices &matrices);
/// Whether a block's registers and shared memory hold so many rows.
bool fitsWarpgroups(const Target &target, const PackedMatrices &matrices,
                    int64_t tileHeight, int64_t residentBlocks, bool fp8);
int64_t countDepthSteps(const Target &target, const PackedMatrices &matrices,
                        int64_t tileHeight);
/// A bound on the jobs for so many tokens, counting each block of a cluster.
int64_t countWarpgroupJobs(GroupedMatmulOp op, const PackedMatrices &matrices,
                           WarpgroupGemmAttr schedule, int64_t tokens);

/// What `SortedPairs::flags` must hold.
int64_t countFlags(WarpgroupGemmAttr schedule);
int64_t partialSumBytes(WarpgroupGemmAttr schedule);

/// A tile of `sorted` has the rows of a whole cluster. A dense matmul has no
/// tables, and cannot be split.
Launch warpgroupGemm(const Matmul &matmul, WarpgroupGemmAttr schedule,
                     const SortedPairs &sorted, Buffer partialSums);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_WARPGROUPGEMM_H
