#include "CostModel.h"

#include "moe/Dialect/Moe/MoeOps.h"

namespace moe::gpu {

/// Up to here the router needs no tensor cores.
static constexpr int64_t shortBatch = 128;
static constexpr int64_t invariantTypicalTokens = 256;

CostModel::CostModel(mlir::func::FuncOp function, const Schedule &given,
                     const Preferences &preferred)
    : schedule(given), preferred(preferred),
      narrowTokens(preferred.narrowTileHeight) {
  int64_t matvecTokens = preferred.mostMatvecTokens;
  function.walk([&](SortOp sort) {
    auto experts = static_cast<int64_t>(sort.getExperts());
    // The matvec reads an expert once for each pair, and needs no sort. That
    // wins until pairs often share an expert.
    matvecTokens = std::min(matvecTokens, experts / 2 / sort.getNumSlots());
    narrowTokens = preferred.narrowRowsPerExpert * experts / sort.getNumSlots();
    if (preferred.crowdedRowsPerExpert)
      crowdedTokens =
          preferred.crowdedRowsPerExpert * experts / sort.getNumSlots();
  });
  if (!schedule.matvecTokens)
    schedule.matvecTokens = std::max<int64_t>(matvecTokens, 1);
  if (!schedule.matvecWarps)
    schedule.matvecWarps = preferred.matvecWarps;
  if (!schedule.tileHeight)
    schedule.tileHeight = preferred.tallestTile;
}

llvm::SmallVector<int64_t> CostModel::variantStarts() const {
  if (schedule.batchInvariant)
    return {};
  llvm::SmallVector<int64_t> starts = {2, schedule.matvecTokens + 1,
                                       narrowTokens + 1};
  // Otherwise the end of the narrow tiles is near enough.
  if (narrowTokens > 2 * shortBatch)
    starts.push_back(shortBatch + 1);
  if (crowdedTokens)
    starts.push_back(*crowdedTokens);
  return starts;
}

VariantSchedule CostModel::scheduleFor(int64_t minTokens,
                                       int64_t maxTokens) const {
  // A token's sums do not depend on the tile's height or on the other rows.
  int64_t height = std::min(schedule.tileHeight, maxTokens);
  if (maxTokens <= narrowTokens)
    height = std::min(height, preferred.narrowTileHeight);
  VariantSchedule variant{.matvecWarps = schedule.matvecWarps,
                          .tileHeight = static_cast<int>(height),
                          .typicalTokens = invariantTypicalTokens,
                          .batchInvariant = schedule.batchInvariant};
  if (schedule.batchInvariant)
    return variant;
  variant.takesMatvec = maxTokens <= schedule.matvecTokens;
  variant.isNarrow = maxTokens <= narrowTokens;
  variant.isCrowded = crowdedTokens && minTokens >= *crowdedTokens;
  variant.reroutes = maxTokens == 1;
  variant.typicalTokens =
      variant.takesMatvec ? minTokens : std::max(minTokens, maxTokens / 4);
  return variant;
}

} // namespace moe::gpu
