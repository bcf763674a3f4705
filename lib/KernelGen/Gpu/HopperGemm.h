// The parts of Hopper's grouped GEMM, which is persistent and warp-specialised.
//
// Weights are the 64-row side of wgmma, the only side that can come from
// registers, where they are decoded. Tokens are its other side, whose width is
// chosen for each job, so an expert with few rows costs few operations.

#ifndef MOE_LIB_KERNELGEN_GPU_HOPPERGEMM_H
#define MOE_LIB_KERNELGEN_GPU_HOPPERGEMM_H

#include "HopperPipeline.h"

#include "moe/KernelGen/Gpu/Matmul.h"

namespace moe::gen::hopper {

constexpr int consumerWarpgroups = 2;
constexpr int producerBarrier = 1;

/// An expert's rows are shared among its tiles in multiples of this.
constexpr int heightStep = 16;

/// Some rows of one expert by two panels of weights: the same panel of two
/// matrices, or neighbouring panels of one. A job without rows means "stop".
struct Job {
  Val expert, firstRow, rows, panelPair;

  static constexpr int bytes = 16;
  void storeTo(Val address) const {
    storeAligned(makeVector({expert, firstRow, rows, panelPair}), address);
  }
  static Job loadFrom(Val address) {
    Val fields = loadAligned(vectorOf(4, i32()), address);
    return {fields[0], fields[1], shuffle(fields[2], 0), fields[3]};
  }
};

/// A stage holds one depth step: the tokens' rows, then the two panels.
struct StageLayout {
  llvm::ArrayRef<PackedMatrix> matrices;
  int height;

  int depth() const { return matrices.front().tile.depth; }
  bool isGated() const { return matrices.size() == 2; }
  /// The matrix of the first or the second panel.
  const PackedMatrix &matrix(int side) const {
    return side ? matrices.back() : matrices.front();
  }
  int64_t panelPairs() const {
    return isGated() ? matrix(0).panels() : (matrix(0).panels() + 1) / 2;
  }
  /// Rows are cut into slabs that are as deep as one swizzled row.
  int slabBytes() const { return height * swizzleRowBytes; }
  int64_t panelOffset(int side) const {
    return int64_t{height} * depth() * 2 + side * matrix(0).panelStepBytes();
  }
  int bytes() const {
    return static_cast<int>(llvm::alignTo(
        panelOffset(1) + matrix(1).panelStepBytes(), swizzleAlignment));
  }
  /// A producer thread holds the index of each row that it copies from.
  int producerRegisters() const {
    return height * depth() > 192 * 64 ? 56 : 40;
  }
  int consumerRegisters() const {
    return (504 - producerRegisters()) / consumerWarpgroups / 8 * 8;
  }
  int stages() const {
    constexpr int bookkeeping = 1024;
    return std::min(8, (sharedMemoryLimit - bookkeeping) / bytes());
  }
};

struct Gemm {
  Launch &launch;
  const Matmul &matmul;
  const SortedPairs &sorted;
  bool inputIsSorted;
  StageLayout stage;
  Val tokens;
  Ring ring;
  /// A `Job` for each stage, valid in the first stage of that job.
  Val jobs;

  Val jobIn(const Ring::Cursor &cursor) const {
    return jobs + cursor.stage() * Job::bytes;
  }
  /// The (token, slot) pair of a sorted row.
  Val pairOf(Val row) const {
    return sorted.order ? loadAt(i32(), launch.read(sorted.order), row) : row;
  }
};

/// One warpgroup takes the block's jobs in turn and copies their operands.
void produce(const Gemm &gemm);
/// The others multiply. `warp` counts from the first of their warps.
void consume(const Gemm &gemm, Val warp);

} // namespace moe::gen::hopper

#endif // MOE_LIB_KERNELGEN_GPU_HOPPERGEMM_H
