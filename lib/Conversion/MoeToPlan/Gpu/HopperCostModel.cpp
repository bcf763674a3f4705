#include "HopperCostModel.h"

#include "moe/KernelGen/CurrentTarget.h"

using namespace mlir;

namespace moe::gpu {

/// A shallower job is over too soon to pay for a handover or a cluster.
static constexpr int64_t shallowestShared = 4096;
static constexpr int64_t deepestHalved = 8192;

static bool isDeep(GroupedMatmulOp op) {
  return !op.isDense() && op.getDepth() >= shallowestShared;
}

static SmallVector<GroupedMatmulOp, 2> sharingTiles(GroupedMatmulOp op) {
  if (op.isDense())
    return {op};
  SmallVector<GroupedMatmulOp, 2> matmuls;
  for (Operation *user : op.getSort()->getUsers())
    if (auto matmul = dyn_cast<GroupedMatmulOp>(user))
      matmuls.push_back(matmul);
  return matmuls;
}

int HopperCostModel::clusterBlocks(GroupedMatmulOp op) const {
  // Quantised weights are too small for a shared copy to matter.
  auto gains = [&](GroupedMatmulOp matmul) {
    return isDeep(matmul) &&
           !matricesOf(matmul).front().tile.format->isQuantized();
  };
  return variant.isCrowded && llvm::all_of(sharingTiles(op), gains) ? 2 : 1;
}

int HopperCostModel::tileHeight(GroupedMatmulOp op) const {
  int height = std::numeric_limits<int>::max();
  for (GroupedMatmulOp matmul : sharingTiles(op))
    height = std::min(
        height, gen::hopperTileHeight(matricesOf(matmul), variant.tileHeight));
  return height * clusterBlocks(op);
}

void HopperCostModel::splitDepth(GroupedMatmulOp op,
                                 gen::HopperSchedule &schedule) const {
  if (!isDeep(op))
    return;
  schedule.depthParts = op.getDepth() > deepestHalved ? 4 : 2;
  int64_t pairs = maxTokens * op.getSort().getNumSlots();
  auto experts = static_cast<int64_t>(op.getSort().getExperts());
  int64_t mostBlocks = std::min(pairs, experts + pairs / tileHeight(op)) *
                       gen::hopperJobsPerTile(matricesOf(op)) *
                       schedule.clusterBlocks;
  int multiprocessors = gen::target().multiprocessors;
  // There may then be fewer jobs than multiprocessors.
  schedule.partsRunTogether =
      !variant.batchInvariant && mostBlocks <= int64_t{2} * multiprocessors;
  schedule.handovers = schedule.partsRunTogether ? static_cast<int>(mostBlocks)
                                                 : multiprocessors;
}

gen::HopperSchedule HopperCostModel::scheduleOf(GroupedMatmulOp op) const {
  gen::HopperSchedule schedule{.clusterBlocks = clusterBlocks(op),
                               .streamsWeights = variant.isNarrow};
  splitDepth(op, schedule);
  return schedule;
}

} // namespace moe::gpu
