// The threads, shared memory and registers that the multistage GEMM takes.

#ifndef MOE_LIB_KERNELGEN_GPU_MULTISTAGE_GEMMSHAPE_H
#define MOE_LIB_KERNELGEN_GPU_MULTISTAGE_GEMMSHAPE_H

#include "CooperativeStage.h"
#include "IntegerStage.h"

#include "moe/KernelGen/Gpu/MultistageGemm.h"

namespace moe::gen::multistage {

/// A second copy of larger tiles, such as those of f32, would leave no room.
constexpr int mostWordsAhead = 48;
/// CDNA has more, but only for sums.
constexpr int mostRegisters = 256;
/// What NVIDIA's driver takes from a multiprocessor for each block.
constexpr int sharedOverhead = 1024;
constexpr int voteBytes = 16;

inline int rowsReadTogether(const MatrixAtom &atom) {
  return atom.kind == MatrixAtom::Kind::Dot
             ? 1
             : RingShape::piecesInBanks / atom.row.stride;
}

struct GemmShape {
  const Target &target;
  llvm::ArrayRef<PackedMatrix> matrices;
  RingShape ring;

  GemmShape(const Target &target, llvm::ArrayRef<PackedMatrix> matrices,
            MultistageGemmAttr schedule)
      : target(target), matrices(matrices),
        ring{.copiesAsync = target.has(Target::AsyncCopy),
             .threads =
                 target.has(Target::AsyncCopy) || cooperates() ? 128 : 256,
             .depth = matrices.front().tile.depth,
             .height = static_cast<int>(schedule.getTileHeight()),
             .rowsReadTogether = rowsReadTogether(atom()),
             .stages = static_cast<int>(schedule.getStages()),
             .isRounded = schedule.getIntegers(),
             .isPadded = target.isVulkan() && !schedule.getIntegers(),
             .isCramped = isCramped(target)} {}

  bool cooperates() const {
    return target.matrix == Target::Matrix::Cooperative;
  }
  bool findsRoots() const {
    return matrix(0).hasPlainRows && cooperates() &&
           (matrix(0).tile.scalesRows() || matrix(1).tile.scalesRows());
  }
  bool exchangesBytes() const {
    return ring.isRounded && atom().kind != MatrixAtom::Kind::Dot;
  }
  int ringBytes() const { return ring.stages * ring.stageBytes(); }
  int sharedBytes() const {
    if (cooperates())
      return ringBytes() + ring.threads * CooperativeStage::pitch +
             (findsRoots() ? voteBytes : 0);
    return ringBytes() +
           (exchangesBytes() ? warps() * IntegerStage::exchangeBytes : 0);
  }
  int residentBlocks() const {
    const Target::Multiprocessor &unit = target.multiprocessor;
    return std::min({std::max(1, unit.registers / ring.threads / registers()),
                     unit.threads / ring.threads,
                     unit.sharedBytes / (sharedBytes() + sharedOverhead)});
  }
  const MatrixAtom &atom() const { return matrices.front().tile.atom; }
  /// The matrix of a warp's first or second tile.
  const PackedMatrix &matrix(int side) const {
    return side ? matrices.back() : matrices.front();
  }
  int sumsPerTile(int width) const {
    return width / atom().columns * atom().sumsPerLane();
  }
  int words() const { return matrix(0).tile.words + matrix(1).tile.words; }
  bool loadsAhead() const {
    return words() <= mostWordsAhead && !ring.isCramped;
  }
  int lookUpRegisters(int side) const {
    const TileLayout &tile = matrix(side).tile;
    if (tile.format->grid)
      return 16;
    return tile.format->codebook.empty() || tile.holdsE2M1() ? 0 : 10;
  }
  /// Found by trial. The product of offsets makes ptxas copy sums.
  int offsetRegisters(int side) const {
    const Format &format = *matrix(side).tile.format;
    if (!format.zero && format.offset.empty())
      return 0;
    if (ring.isRounded)
      return 16;
    return target.family == Target::Family::NVVM ? 0 : 4;
  }
  /// Found by trial, for the tall tiles from sm_90 on.
  int subScaleRegisters(int side) const {
    if (!target.has(Target::DependentLaunch) || ring.height <= 64 ||
        matrix(side).tile.format->scale.size() < 2)
      return 0;
    return ring.isRounded ? 12 : 8;
  }
  int registers() const {
    // Four words are a piece: of both tiles, and of three runs of tokens.
    int copies = atom().kind == MatrixAtom::Kind::Replicated ? 2 : 1;
    int operands = 4 * (2 * copies * atom().strands() +
                        3 * atom().quartersPerLane() * atom().columnsPerLane());
    int sums = 2 * sumsPerTile(ring.height);
    // No two lanes then hold parts of one sum.
    if (cooperates()) {
      sums /= quarters;
      operands /= 2;
    }
    return sums + (loadsAhead() ? 2 : 1) * words() + operands +
           lookUpRegisters(0) + lookUpRegisters(1) + offsetRegisters(0) +
           offsetRegisters(1) +
           ring.passes(ring.height) * (ring.copiesAsync ? 2 : 5) +
           subScaleRegisters(0) + subScaleRegisters(1) + reserve();
  }
  /// For factors and addresses. Found by trial, as AMD's back end needs more
  /// than NVIDIA's, and Intel's more than RADV.
  int reserve() const {
    if (cooperates() && !ring.isCramped)
      return 48;
    return target.family == Target::Family::NVVM ? 56 : 72;
  }
  int warps() const { return ring.threads / target.tileLanes(); }
  int64_t groups() const {
    return llvm::divideCeilSigned(matrix(0).tilesPerColumn(),
                                  warps() * matrix(0).tilesPerWarp);
  }
  /// Each has a copy of the main loop, so that few rows cost few operations.
  /// But a driver holds what the copies share in registers throughout.
  llvm::SmallVector<int> widths() const {
    if (ring.isCramped)
      return {ring.height};
    llvm::SmallVector<int> all;
    for (int width = std::max(atom().columns, target.cooperative.columns);
         width < ring.height; width += std::min(width, tileHeightStep))
      all.push_back(width);
    all.push_back(ring.height);
    return all;
  }
};

} // namespace moe::gen::multistage

#endif // MOE_LIB_KERNELGEN_GPU_MULTISTAGE_GEMMSHAPE_H
