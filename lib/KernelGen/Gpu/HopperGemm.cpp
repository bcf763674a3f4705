#include "HopperGemm.h"

namespace moe::gen {

using namespace hopper;

int knob(const char *name, int fallback);

/// Together these are the whole register file.
static constexpr int producerRegisters = 56;
static constexpr int consumerRegisters = 224;

int hopperTileHeight(llvm::ArrayRef<PackedMatrix> matrices) {
  StageLayout stage{matrices, knob("HEIGHT", 128)};
  while (stage.stages() < 2)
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
    awaitPredecessor();
    Val warp = warpId();
    ifElse(
        warp < 4,
        [&] {
          giveUpRegisters(producerRegisters);
          produce(gemm);
        },
        [&] {
          takeRegisters(consumerRegisters);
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
