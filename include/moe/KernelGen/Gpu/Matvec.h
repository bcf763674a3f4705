// The grouped matvec, for few tokens: each (token, slot) pair reads its expert.

#ifndef MOE_KERNELGEN_GPU_MATVEC_H
#define MOE_KERNELGEN_GPU_MATVEC_H

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

/// A thread finishes one row of one slot, so a block can sum only so many.
inline int64_t mostSummedSlots(const Target &target,
                               const PackedMatrix &matrix) {
  return target.threadsPerBlock / matrix.matvecRows();
}

/// The threads of a block whose warps cut the depth into `slices`.
int matvecThreads(const Target &target, int64_t summedSlots, int64_t slices);
/// So that each row has a thread.
inline int64_t fewestMatvecSlices(const PackedMatrix &matrix) {
  return llvm::divideCeilSigned(matrix.matvecRows(),
                                matrix.tile.atom.warp().size);
}
int64_t mostMatvecSlices(const Target &target, const PackedMatrix &matrix,
                         int64_t summedSlots);

/// What a matvec reads beside a `Matmul`'s operands.
struct MatvecOperands {
  Buffer ids; ///< Null for a dense matmul.
  /// If the schedule reroutes, this is repeated instead of reading the ids.
  std::optional<Router> router;
  /// The previous launch does not write the ids, or what the router reads, so
  /// weights may load early.
  bool idsAreSettled = false;
  /// Those of the `moe.combine`, if the schedule sums slots.
  llvm::SmallVector<Buffer, 2> factors, addends;
};

/// Input and result are dense.
Launch groupedMatvec(const Matmul &matmul, MatvecAttr schedule,
                     const MatvecOperands &operands);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_MATVEC_H
