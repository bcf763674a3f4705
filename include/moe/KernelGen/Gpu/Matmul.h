// What a GPU's kernels for `moe.grouped_matmul` share.

#ifndef MOE_KERNELGEN_GPU_MATMUL_H
#define MOE_KERNELGEN_GPU_MATMUL_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/KernelGen/Encodings/PackedLayout.h"
#include "moe/KernelGen/Gpu/Routing.h"

namespace moe::gen {

/// An expert's rows are shared among a GEMM's tiles in multiples of this.
constexpr int tileHeightStep = 16;
constexpr int tallestTile = 256;

/// A `moe.grouped_matmul` with its operands in memory.
struct Matmul {
  const Target &target;
  mutable GroupedMatmulOp op;
  PackedMatrices matrices;
  llvm::SmallVector<Buffer, 2> weights;
  llvm::SmallVector<Buffer, 2> extras;
  Rows input;
  Rows result;
  /// If the experts are cached: `ExpertCache::places`, and where each matrix
  /// lies in a slot. All of `weights` are then the slots.
  Buffer places;
  llvm::SmallVector<int64_t, 2> offsetsInSlot;

  /// The threads that share a tile.
  Warp warp() const { return {target.tileLanes()}; }
  int64_t slots() const {
    return op.isDense() ? 1 : op.getSort().getNumSlots();
  }
  int64_t experts() const {
    return op.isDense() ? 1 : static_cast<int64_t>(op.getSort().getExperts());
  }
  int64_t firstExpert() const {
    return op.isDense() ? 0
                        : static_cast<int64_t>(op.getSort().getFirstExpert());
  }
  /// Whether all of a token's slots have the same input row.
  bool sharesInput() const {
    return op.isDense() || getShape(op.getInput())[1] == 1;
  }

  /// For each matrix, the byte offset of an expert in its buffer.
  Vals locate(Launch &launch, Val expert) const;

  /// The extras that an expert and a column determine; the others are null.
  Vals loadColumnExtras(Launch &launch, Val expert, Val column) const;
  bool hasPairExtras() const;
  /// The extras that a (token, slot) pair determines; the others are null.
  /// `known` stands for a slot's entry of the buffer `knownBuffer`.
  Vals loadPairExtras(Launch &launch, Val pair, Buffer knownBuffer = {},
                      Val known = {}) const;
  /// The root of each matrix's scale at a result's position: 1 unless stored.
  Vals loadWeightRoots(Launch &launch, Val expert, Val position) const;
  /// For each matrix, the factor of a column's sums if it `normalizesScales`,
  /// else null.
  Vals loadRowFactors(Launch &launch, Val expert, Val column) const;
  /// The epilogue's result, given each matrix's sum over decoded fragments.
  Val finish(llvm::ArrayRef<Val> sums, llvm::ArrayRef<Val> rowFactors,
             llvm::ArrayRef<Val> columnExtras,
             llvm::ArrayRef<Val> pairExtras) const;
};

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_MATMUL_H
