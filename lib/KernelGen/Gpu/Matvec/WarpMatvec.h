// One warp's part of the matvec: 16 rows of each matrix by one token, over a
// slice of the depth.

#ifndef MOE_LIB_KERNELGEN_GPU_MATVEC_WARPMATVEC_H
#define MOE_LIB_KERNELGEN_GPU_MATVEC_WARPMATVEC_H

#include "moe/KernelGen/Encodings/Fragment.h"
#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen {

class WarpMatvec {
public:
  struct Slice {
    Val expert, rowTile, firstStep;
    int64_t tiles;
    /// The tiles in flight, which divide `tiles`.
    int64_t batch;
    /// No warp's slice reaches past the end of the rows.
    bool isInside;
  };

  /// Whether weights and input are scaled; see `RowScale.h`.
  static bool scalesRows(const PackedMatrix &matrix) {
    return matrix.tile.atom.forOneColumn().element.isF16();
  }

  /// The shared memory that a block's warps need, or null.
  static Val reserveExchange(const PackedMatrix &matrix, int threads);

  /// Starts to load the first weights.
  WarpMatvec(Launch &launch, const Matmul &matmul, const Slice &slice,
             Val exchange);

  /// `input` is the token's row. For each matrix and row of the tile, one lane
  /// calls `keep` with the sum. Returns the root of the input's scale, if any.
  Val multiply(
      Val input,
      llvm::function_ref<void(size_t matrix, Val row, Val sum)> keep) const;

private:
  using Batch = llvm::SmallVector<TileFragments, 4>;

  size_t sumsPerTile() const;
  Batch loadBatch(Val firstStep) const;
  Vals loadInput(Val input, Val firstStep) const;
  Vals gatherQuarter(Val run) const;
  Vals ownOperand(llvm::ArrayRef<Val> runs) const;
  Vals operandOfStep(llvm::ArrayRef<Val> own, int step) const;
  /// These add the products of a tile of each matrix.
  void multiplyByAtom(llvm::MutableArrayRef<TileFragments> tiles,
                      llvm::ArrayRef<Val> runs,
                      llvm::MutableArrayRef<Val> sums) const;
  void multiplyInF32(llvm::MutableArrayRef<TileFragments> tiles, Val run,
                     llvm::MutableArrayRef<Val> sums) const;
  Vals multiplyBatch(Batch batch, Val input, Val firstStep, Vals state) const;

  Launch &launch;
  const Matmul &matmul;
  const PackedMatrix &matrix;
  MatrixAtom atom;
  Slice slice;
  Val exchange;
  /// See `Matmul::locate`.
  Vals starts;
  /// See `PackedMatrix::loadShrinks`; for each matrix.
  llvm::SmallVector<Vals, 2> shrinks;
  Batch early;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_MATVEC_WARPMATVEC_H
