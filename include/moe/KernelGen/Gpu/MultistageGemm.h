// The grouped GEMM of every GPU that lacks Hopper's warpgroup instructions.

#ifndef MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H
#define MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

/// The nearest to `wanted` that registers and shared memory allow.
int multistageTileHeight(llvm::ArrayRef<PackedMatrix> matrices, int wanted);

/// For many tokens. The input is padded rows of the atom's type, in sorted
/// order if `inputIsSorted`. The result is padded bf16 rows in sorted order.
/// A dense matmul takes only `tileHeight` from `sorted`.
Launch multistageGemm(const Matmul &matmul, const SortedPairs &sorted,
                      bool inputIsSorted);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_MULTISTAGEGEMM_H
