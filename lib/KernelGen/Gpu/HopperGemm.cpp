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
                    static_cast<int>(llvm::alignTo(wanted, heightStep))};
  while (
      stage.height > heightStep &&
      (!fitsRegisters(stage) || stage.stages() < (stage.height > 64 ? 3 : 2)))
    stage.height -= heightStep;
  return stage.height;
}

Launch hopperGemm(const Matmul &matmul, const SortedPairs &sorted,
                  bool inputIsSorted) {
  StageLayout stage{matmul.matrices, sorted.tileHeight};
  auto body = [&](Launch &launch, Val tokens) {
    Gemm gemm{launch,
              matmul,
              sorted,
              inputIsSorted,
              stage,
              tokens,
              Ring(stage.stages(), stage.bytes(), 4 * consumerWarpgroups),
              sharedMemory(int64_t{stage.stages()} * Job::bytes)};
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
  };
  int64_t partialTiles = matmul.op.isDense() ? 0 : matmul.experts();
  plan::Grid mostJobs{matmul.slots(), stage.height, stage.panelPairs(),
                      partialTiles * stage.panelPairs()};
  KernelOptions options{.threads = (1 + consumerWarpgroups) * warpgroupThreads,
                        .persistent = true,
                        .awaitsItself = true};
  return {matmul.op.getLoc(), "gemm", options, mostJobs, body};
}

} // namespace moe::gen
