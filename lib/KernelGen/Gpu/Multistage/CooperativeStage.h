// One depth step of the GEMM, on cooperative matrices.
//
// Those can only be filled from memory. Each four lanes decode four rows, so a
// subgroup has as many rows as lanes. It writes a piece of each to shared
// memory of its own, and loads them as matrices. The sums return the same way.

#ifndef MOE_LIB_KERNELGEN_GPU_MULTISTAGE_COOPERATIVESTAGE_H
#define MOE_LIB_KERNELGEN_GPU_MULTISTAGE_COOPERATIVESTAGE_H

#include "../GemmJobs.h"
#include "Stage.h"

namespace moe::gen {

class CooperativeStage {
public:
  /// Of a row: a piece of each quarter, and one that shifts it to other banks.
  static constexpr int pitch = (quarters + 1) * RingShape::pieceBytes;

  /// `exchange` has a row for each of the block's threads.
  CooperativeStage(const Target &target, const MatrixAtom &atom, Val exchange,
                   int tokens);

  Vals start() const;
  void multiply(Stage &stage, llvm::MutableArrayRef<Val> sums) const;
  TileSums collect(llvm::ArrayRef<Val> sums) const;

private:
  Val ownRow(int side, int strand) const;
  void publish(Stage &stage, int piece) const;
  Vals addTerms(const Stage &stage, int piece, Val term, Vals sums) const;

  Target::Shape shape;
  const MatrixAtom &atom;
  Warp subgroup;
  Val rows;
  /// The matrices along the rows, and along the tokens.
  int down, across;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_MULTISTAGE_COOPERATIVESTAGE_H
