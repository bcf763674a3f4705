#include "CostModel.h"

#include "moe/Dialect/Moe/MoeOps.h"

namespace moe::hopper {

static constexpr int64_t mostMatvecTokens = 8;
/// Half of what the device holds, so the next launch can start loading.
static constexpr int64_t matvecWarps = 4096;
/// Low tiles leave shared memory to the weights, which bound a short batch.
static constexpr int64_t narrowTileHeight = 64;
static constexpr int64_t narrowRowsPerExpert = 40;
static constexpr int64_t tallestTile = 160;
/// Up to here the router needs no tensor cores.
static constexpr int64_t shortBatch = 128;
static constexpr int64_t invariantTypicalTokens = 256;

CostModel::CostModel(mlir::func::FuncOp function, const Schedule &given)
    : schedule(given), narrowTokens(narrowTileHeight) {
  int64_t matvecTokens = mostMatvecTokens;
  function.walk([&](SortOp sort) {
    auto experts = static_cast<int64_t>(sort.getExperts());
    // The matvec reads an expert once for each pair, and needs no sort. That
    // wins until pairs often share an expert.
    matvecTokens = std::min(matvecTokens, experts / 2 / sort.getNumSlots());
    narrowTokens = narrowRowsPerExpert * experts / sort.getNumSlots();
  });
  if (!schedule.matvecTokens)
    schedule.matvecTokens = std::max<int64_t>(matvecTokens, 1);
  if (!schedule.matvecWarps)
    schedule.matvecWarps = matvecWarps;
  if (!schedule.tileHeight)
    schedule.tileHeight = tallestTile;
}

llvm::SmallVector<int64_t> CostModel::variantStarts() const {
  if (schedule.batchInvariant)
    return {};
  llvm::SmallVector<int64_t> starts = {2, schedule.matvecTokens + 1,
                                       narrowTokens + 1};
  // Otherwise the end of the narrow tiles is near enough.
  if (narrowTokens > 2 * shortBatch)
    starts.push_back(shortBatch + 1);
  return starts;
}

VariantSchedule CostModel::scheduleFor(int64_t minTokens,
                                       int64_t maxTokens) const {
  // A token's sums do not depend on the tile's height or on the other rows.
  int64_t height = std::min(schedule.tileHeight, maxTokens);
  if (maxTokens <= narrowTokens)
    height = std::min(height, narrowTileHeight);
  VariantSchedule variant{.matvecWarps = schedule.matvecWarps,
                          .tileHeight = static_cast<int>(height),
                          .typicalTokens = invariantTypicalTokens};
  if (schedule.batchInvariant)
    return variant;
  variant.takesMatvec = maxTokens <= schedule.matvecTokens;
  variant.reroutes = maxTokens == 1;
  variant.typicalTokens =
      variant.takesMatvec ? minTokens : std::max(minTokens, maxTokens / 4);
  return variant;
}

} // namespace moe::hopper
