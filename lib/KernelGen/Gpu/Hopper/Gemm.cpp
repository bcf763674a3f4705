#include "Gemm.h"

namespace moe::gen {

using namespace hopper;

bool suitsWarpgroups(const Target &target, const PackedMatrices &matrices) {
  const PackedMatrix &matrix = matrices.front();
  return target.has(Target::Warpgroups) &&
         (matrix.hasPlainRows || matrix.tile.atom.element.isBF16());
}

bool canMultiplyFp8(const PackedMatrices &matrices) {
  return llvm::all_of(matrices, [](const PackedMatrix &matrix) {
    return matrix.tile.format->element.encoding == Encoding::E4M3 &&
           llvm::all_of(matrix.tile.format->scale, [](const Field &scale) {
             return scale.period >= columnRun;
           });
  });
}

/// Besides sums, a consumer holds two tiles, decoded steps and addresses.
static bool fitsRegisters(const StageLayout &stage) {
  int reserve = stage.residentBlocks > 1 ? 48 : 40;
  if (stage.holdsRows())
    return stage.height + reserve <= stage.consumerRegisters();
  // One tile at a time, with its products apart from the sums.
  if (stage.isFp8)
    return stage.height / 2 * 3 + reserve <= stage.consumerRegisters();
  // Points of four are looked up furthest ahead.
  if (const Format &format = *stage.matrix(0).tile.format;
      stage.residentBlocks == 1 && format.grid &&
      format.grid->point.period == 4)
    reserve += 18;
  return stage.height + stage.matrix(0).tile.words +
             stage.matrix(1).tile.words + reserve <=
         stage.consumerRegisters();
}

bool fitsWarpgroups(const Target &target, const PackedMatrices &matrices,
                    int64_t tileHeight, int64_t residentBlocks, bool fp8) {
  StageLayout stage{target, matrices, static_cast<int>(tileHeight),
                    static_cast<int>(residentBlocks), fp8};
  return (stage.height == tileHeightStep && residentBlocks == 1) ||
         (fitsRegisters(stage) &&
          stage.stages() >= (stage.height > 64 ? 3 : 2));
}

int64_t countDepthSteps(const Target &target, const PackedMatrices &matrices,
                        int64_t tileHeight) {
  return StageLayout{target, matrices, static_cast<int>(tileHeight)}
      .depthSteps();
}

int64_t countWarpgroupJobs(GroupedMatmulOp op, const PackedMatrices &matrices,
                           WarpgroupGemmAttr schedule, int64_t tokens) {
  int64_t pairs = tokens * op.getSort().getNumSlots();
  auto experts = static_cast<int64_t>(op.getSort().getExperts());
  int64_t blocks = schedule.getClusterBlocks();
  return std::min(pairs,
                  experts + pairs / (schedule.getTileHeight() * blocks)) *
         countPanelPairs(matrices) * blocks;
}

int64_t countFlags(WarpgroupGemmAttr schedule) {
  return schedule.getSplitJobs() * consumerWarps;
}

int64_t partialSumBytes(WarpgroupGemmAttr schedule) {
  return schedule.getSplitJobs() * schedule.getTileHeight() * 2 * panelRows * 4;
}

Launch warpgroupGemm(const Matmul &matmul, WarpgroupGemmAttr schedule,
                     const SortedPairs &sorted, Buffer partialSums) {
  auto clusterBlocks = static_cast<int>(schedule.getClusterBlocks());
  StageLayout stage{matmul.target, matmul.matrices,
                    static_cast<int>(schedule.getTileHeight()),
                    static_cast<int>(schedule.getResidentBlocks()),
                    schedule.getFp8()};
  auto body = [&](Launch &launch, Val tokens) {
    Val mailbox = sharedMemory(8);
    if (clusterBlocks > 1)
      ifThen(threadId() == 0, [&] { store(0, mailbox); });
    Gemm gemm{{launch, matmul, sorted},
              schedule,
              partialSums,
              stage,
              tokens,
              Ring(stage.stages(), stage.bytes(), consumerWarps, clusterBlocks),
              sharedMemory(int64_t{stage.stages()} * Job::bytes),
              mailbox,
              Panels::mapTensors(launch, matmul, stage),
              mapTokens(launch, matmul)};

    awaitPredecessor();
    Val warp = warpOf32.id();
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
  plan::Grid mostJobs = GemmJobs::most(
      matmul, sorted.tileHeight,
      countPanelPairs(matmul.matrices) * clusterBlocks * schedule.getSplitK());
  // ptxas ignores setmaxnreg unless it knows the resident blocks.
  kern::LaunchFacts facts{.threads =
                              (1 + consumerWarpgroups) * warpgroupThreads,
                          .persistent = true,
                          .residentBlocks = stage.residentBlocks,
                          .clusterBlocks = clusterBlocks};
  return {matmul.op.getLoc(),
          "gemm",
          {facts, /*awaitsItself=*/true},
          mostJobs,
          body};
}

} // namespace moe::gen
