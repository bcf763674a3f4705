// One depth step of the GEMM, as products of bytes.
//
// An instruction sums over the four lanes of a row, and must stay within one
// scale. But each lane has decoded a block of its own, so a warp exchanges its
// levels and scales through shared memory. Offsets meet the sums of the
// activations in one product of bf16.

#ifndef MOE_LIB_KERNELGEN_GPU_MULTISTAGE_INTEGERSTAGE_H
#define MOE_LIB_KERNELGEN_GPU_MULTISTAGE_INTEGERSTAGE_H

#include "Stage.h"

namespace moe::gen {

class IntegerStage {
public:
  /// For the two rows that four lanes share: each block's levels, then scales.
  static constexpr int levelsBytes = 2 * columnRun;
  static constexpr int pairBytes = levelsBytes + quarters * 16;
  /// For each warp's two tiles.
  static constexpr int exchangeBytes = tileRows * pairBytes;

  /// `sums` are those of both tiles.
  IntegerStage(Stage &stage, Val exchange, llvm::MutableArrayRef<Val> sums)
      : ring(stage.ring), step(stage.step), exchange(exchange),
        tiles(stage.tiles), sums(sums), atom(stage.atom()) {}

  void multiply();

private:
  /// One block of a tile, for the lane's two rows.
  struct Weights {
    /// The instruction's A.
    Vals levels;
    /// For each row of each group.
    Vals scales;
  };

  Val pairOf(int side) const;
  Val locateLevels(int side, Val block, Val reader) const;
  llvm::MutableArrayRef<Val> sumsOf(int side, int run) const;
  void publish(int side, TileFragments &tile) const;
  Weights collect(int side, int groups, Val block) const;
  void addBlocks(Val block) const;
  void addBlock(const Weights &weights, Val tokens,
                llvm::ArrayRef<Val> tokenScales,
                llvm::MutableArrayRef<Val> own) const;
  void addOffsets(int side, const TileFragments &tile) const;

  const TokenRing &ring;
  Val step, exchange;
  std::array<TileFragments, 2> &tiles;
  llvm::MutableArrayRef<Val> sums;
  const MatrixAtom &atom;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_MULTISTAGE_INTEGERSTAGE_H
