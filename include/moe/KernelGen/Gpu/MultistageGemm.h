// The grouped GEMM that every GPU has.

#ifndef MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H
#define MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

constexpr int fewestStages = 2;

/// Whether the schedule may have `integers`.
bool canMultiplyBytes(const Target &target, const PackedMatrices &matrices);
/// Whether an estimate of its registers, and its shared memory, fit the target.
bool fits(const Target &target, const PackedMatrices &matrices,
          MultistageGemmAttr schedule);
/// The blocks that a multiprocessor can hold, or zero.
int countResidentBlocks(const Target &target, const PackedMatrices &matrices,
                        MultistageGemmAttr schedule);

/// The input is padded rows of the atom's type or of blocks, and the result
/// padded bf16 rows. A dense matmul has no `sorted` tables.
Launch multistageGemm(const Matmul &matmul, MultistageGemmAttr schedule,
                      const SortedPairs &sorted);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H
