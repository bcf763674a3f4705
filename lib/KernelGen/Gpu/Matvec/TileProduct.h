// A warp's part of the matvec, for weights in tiles.

#ifndef MOE_LIB_KERNELGEN_GPU_MATVEC_TILEPRODUCT_H
#define MOE_LIB_KERNELGEN_GPU_MATVEC_TILEPRODUCT_H

#include "WarpProduct.h"

#include "moe/KernelGen/Encodings/Fragment.h"

namespace moe::gen {

class TileProduct final : public WarpProduct {
public:
  /// Whether weights and input are scaled; see `RowScale.h`.
  static bool scalesRows(const PackedMatrix &matrix) {
    return !matrix.hasPlainRows &&
           matrix.tile.atomForOneColumn().element.isF16();
  }

  /// The shared memory that a block's warps need, or null.
  static Val reserveExchange(const PackedMatrix &matrix, int threads);

  TileProduct(Launch &launch, const Matmul &matmul, const Slice &slice,
              Val exchange);

  Val multiply(Val input, Keep keep) const override;

private:
  using Batch = llvm::SmallVector<TileFragments, 4>;

  size_t sumsPerTile() const;
  Batch loadBatch(Val firstStep) const;
  Vals loadInput(Val input, Val firstStep) const;
  llvm::SmallVector<Vals, 2> gatherQuarters(llvm::ArrayRef<Val> runs) const;
  Vals ownOperand(llvm::ArrayRef<Val> runs) const;
  Vals operandOfStep(llvm::ArrayRef<Val> own, int step) const;
  /// These add the products of a tile of each matrix.
  void multiplyByAtom(llvm::MutableArrayRef<TileFragments> tiles,
                      llvm::ArrayRef<Val> runs,
                      llvm::MutableArrayRef<Val> sums) const;
  void multiplyInF32(llvm::MutableArrayRef<TileFragments> tiles,
                     llvm::ArrayRef<Val> runs,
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

#endif // MOE_LIB_KERNELGEN_GPU_MATVEC_TILEPRODUCT_H
