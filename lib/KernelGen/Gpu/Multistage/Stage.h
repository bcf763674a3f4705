// The ways to multiply one depth step of the GEMM.

#ifndef MOE_LIB_KERNELGEN_GPU_MULTISTAGE_STAGE_H
#define MOE_LIB_KERNELGEN_GPU_MULTISTAGE_STAGE_H

#include "TokenRing.h"
#include "moe/KernelGen/Encodings/Fragment.h"
#include "moe/KernelGen/Gpu/MultistageGemm.h"

namespace moe::gen {

/// A warp's two tiles of weights, and the tokens' rows in a stage of the ring.
struct Stage {
  const TokenRing &ring;
  Val step;
  std::array<TileFragments, 2> tiles;
  llvm::function_ref<Vals(int side, Val step)> loadTile;
  int parts = 0;

  /// Where registers are few, every piece or second piece begins a part, which
  /// loads the words that it needs and shares no address with other parts.
  void beginPiece(int piece);
  const MatrixAtom &atom() const { return tiles[0].getLayout().atom; }
};

/// These add to the atom's sums: those of the first tile, then the second's.
void multiplyByAtom(Stage &stage, llvm::MutableArrayRef<Val> sums);
/// For an atom of f32, which has no instruction.
void multiplyInF32(Stage &stage, llvm::MutableArrayRef<Val> sums);
/// Each lane multiplies the bytes of its own block.
void multiplyByIntegerDots(Stage &stage, llvm::MutableArrayRef<Val> sums);

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_MULTISTAGE_STAGE_H
