// The grouped GEMM that every GPU has.

#ifndef MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H
#define MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H

#include "moe/KernelGen/Builder/Cramped.h"
#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

constexpr int fewestStages = 2;

/// Without a matrix instruction, a lane has four sums for each row.
inline int lowestTile(const Target &target) {
  return target.matrix == Target::Matrix::Fma && isCramped(target)
             ? tileHeightStep / 2
             : tileHeightStep;
}

/// Whether the schedule may have `integers`.
bool canMultiplyBytes(const Target &target, const PackedMatrices &matrices);
/// Whether an estimate of its registers, and its shared memory, fit the target.
bool fits(const Target &target, const PackedMatrices &matrices,
          MultistageGemmAttr schedule);
/// The blocks that a multiprocessor can hold, or zero.
int countResidentBlocks(const Target &target, const PackedMatrices &matrices,
                        MultistageGemmAttr schedule);

/// The input is padded rows of 16-bit floats or of blocks, and the result
/// padded rows. A dense matmul has no `sorted` tables.
Launch multistageGemm(const Matmul &matmul, MultistageGemmAttr schedule,
                      const SortedPairs &sorted);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H
