#include "HopperGemm.h"

namespace moe::gen {

using namespace hopper;

/// Besides sums, a consumer holds two tiles, decoded steps and addresses.
static bool fitsRegisters(const StageLayout &stage) {
  constexpr int reserve = 40;
  return stage.height + stage.matrix(0).tile.words +
             stage.matrix(1).tile.words + reserve <=
         stage.consumerRegisters();
}

int hopperTileHeight(llvm::ArrayRef<PackedMatrix> matrices, int wanted) {
  StageLayout stage{matrices,
                    static_cast<int>(llvm::alignTo(wanted, tileHeightStep))};
  while (
      stage.height > tileHeightStep &&
      (!fitsRegisters(stage) || stage.stages() < (stage.height > 64 ? 3 : 2)))
    stage.height -= tileHeightStep;
  return stage.height;
}

int64_t hopperJobsPerTile(llvm::ArrayRef<PackedMatrix> matrices) {
  return StageLayout{matrices, tileHeightStep}.panelPairs();
}

int64_t HopperSchedule::flags() const {
  return int64_t{handovers} * consumerWarps;
}

int64_t HopperSchedule::partialSumBytes(int tileHeight) const {
  return int64_t{handovers} * (tileHeight / clusterBlocks) * 2 * panelRows * 4;
}

Launch hopperGemm(const Matmul &matmul, const SortedPairs &sorted,
                  bool inputIsSorted, const HopperSchedule &schedule,
                  Buffer partialSums) {
  int clusterBlocks = schedule.clusterBlocks;
  StageLayout stage{matmul.matrices, sorted.tileHeight / clusterBlocks};
  auto body = [&](Launch &launch, Val tokens) {
    Val mailbox = sharedMemory(8);
    if (clusterBlocks > 1) {
      setClusterBlocks(clusterBlocks);
      ifThen(threadId() == 0, [&] { store(0, mailbox); });
    }
    Gemm gemm{{launch, matmul, sorted, inputIsSorted},
              schedule,
              partialSums,
              stage,
              tokens,
              Ring(stage.stages(), stage.bytes(), consumerWarps, clusterBlocks),
              sharedMemory(int64_t{stage.stages()} * Job::bytes),
              mailbox};
    // ptxas ignores setmaxnreg unless it knows the registers at entry.
    setResidentBlocks(1);

    awaitPredecessor();
    Val warp = warpId();
    ifElse(
        warp < 4,
        [&] {
          giveUpRegisters(stage.producerRegisters());
          produce(gemm);
        },
        [&] {
          takeRegisters(stage.consumerRegisters());
          consume(gemm, warp - 4);
        });
    // The other block may still write to this one's shared memory.
    if (clusterBlocks > 1)
      meetInCluster();
  };
  plan::Grid mostJobs =
      GemmJobs::most(matmul, sorted.tileHeight,
                     stage.panelPairs() * clusterBlocks * schedule.depthParts);
  KernelOptions options{.threads = (1 + consumerWarpgroups) * warpgroupThreads,
                        .persistent = true,
                        .awaitsItself = true};
  return {matmul.op.getLoc(), "gemm", options, mostJobs, body};
}

} // namespace moe::gen
