// Cuts the token counts into ranges, and picks the kind of kernel for each.

#include "CostModel.h"
#include "GpuKernels.h"
#include "moe/KernelGen/Gpu/WarpgroupGemm.h"
#include "moe/Schedule/Graph.h"

using namespace mlir;

namespace moe {
namespace {

/// Up to here the router needs no tensor cores.
constexpr int64_t shortBatch = 128;
constexpr int64_t mostMatvecTokens = 8;
constexpr int64_t invariantTypicalTokens = 256;

/// What suits a matvec and a GEMM on the target.
struct Preferences {
  int64_t matvecWarps;
  /// The tile height for batches with up to `narrowRowsPerExpert`.
  int64_t narrowTileHeight;
  int64_t narrowRowsPerExpert;
  int64_t tallestTile;
  /// For plain rows of floats.
  int64_t tallestPlainTile = tallestTile;
  /// From here on the GEMM has another schedule; zero if it has none.
  int64_t crowdedRowsPerExpert = 0;
  /// The matvec serves so many times the usual tokens.
  int64_t matvecReach = 1;
};

Preferences getPreferences(const Target &target) {
  if (target.has(Target::Warpgroups))
    return {// Half of what the device holds, so the next launch can start.
            .matvecWarps = 4096,
            // Low tiles leave shared memory to the weights, which bound a
            // short batch.
            .narrowTileHeight = 64,
            .narrowRowsPerExpert = 40,
            .tallestTile = 160,
            .tallestPlainTile = 192,
            // Most experts then need two tiles, which can share their weights.
            .crowdedRowsPerExpert = 192};
  int64_t residentWarps = int64_t{target.multiprocessors} *
                          target.multiprocessor.threads / target.tileLanes();
  return {.matvecWarps = llvm::bit_floor<uint32_t>(residentWarps * 3 / 4),
          // Low tiles leave registers for more blocks, whose loads of weights
          // bound a short batch.
          .narrowTileHeight = 32,
          .narrowRowsPerExpert = 20,
          .tallestTile = 96,
          // Vulkan's launches cost more, and its GEMM has six.
          .matvecReach = target.isVulkan() ? 2 : 1};
}

class GpuCostModel : public CostModel {
public:
  GpuCostModel(func::FuncOp function, const Target &target,
               const Schedule &given)
      : target(target), tuning(given), preferred(getPreferences(target)),
        narrowTokens(preferred.narrowTileHeight) {
    int64_t reach = preferred.matvecReach;
    int64_t matvecTokens = reach * mostMatvecTokens;
    for (auto sort : function.getOps<SortOp>()) {
      auto experts = static_cast<int64_t>(sort.getExperts());
      // The matvec reads an expert once for each pair, and needs no sort. That
      // wins until pairs often share an expert.
      matvecTokens =
          std::min(matvecTokens, reach * experts / 2 / sort.getNumSlots());
      narrowTokens =
          preferred.narrowRowsPerExpert * experts / sort.getNumSlots();
      if (preferred.crowdedRowsPerExpert)
        crowdedTokens =
            preferred.crowdedRowsPerExpert * experts / sort.getNumSlots();
    }
    if (!tuning.matvecTokens)
      tuning.matvecTokens = std::max<int64_t>(matvecTokens, 1);
    if (!tuning.matvecWarps)
      tuning.matvecWarps = preferred.matvecWarps;
    if (!tuning.tileHeight) {
      bool decodes = llvm::any_of(
          function.getOps<GroupedMatmulOp>(),
          [&](GroupedMatmulOp op) { return decodesInWarpgroups(op, target); });
      tuning.tileHeight =
          decodes ? preferred.tallestTile : preferred.tallestPlainTile;
    }
  }

  SmallVector<int64_t> getVariantEnds() const override {
    if (tuning.batchInvariant)
      return {};
    SmallVector<int64_t> ends = {1, tuning.matvecTokens, narrowTokens};
    // Otherwise the end of the narrow tiles is near enough.
    if (narrowTokens > 2 * shortBatch)
      ends.push_back(shortBatch);
    if (crowdedTokens)
      ends.push_back(*crowdedTokens - 1);
    return ends;
  }

  Attribute chooseKernel(Operation *op, int64_t minTokens,
                         int64_t maxTokens) const override {
    Batches batches = describe(minTokens, maxTokens);
    auto matmul = dyn_cast<GroupedMatmulOp>(op);
    if (!matmul)
      return chooseExactProduct(getMatrix(op), target, batches);
    if (takesMatvec(maxTokens))
      return chooseMatvec(matmul, target, batches);
    if (gen::suitsWarpgroups(target, gen::packedMatrices(target, matmul)))
      return chooseWarpgroupGemm(matmul, target, batches);
    return chooseMultistageGemm(matmul, target, batches);
  }

private:
  bool takesMatvec(int64_t maxTokens) const {
    return !tuning.batchInvariant && maxTokens <= tuning.matvecTokens;
  }

  Batches describe(int64_t minTokens, int64_t maxTokens) const {
    // A token's sums do not depend on the tile's height or on the other rows.
    int64_t height = std::min(tuning.tileHeight, maxTokens);
    if (maxTokens <= narrowTokens)
      height = std::min(height, preferred.narrowTileHeight);
    Batches batches{.maxTokens = maxTokens,
                    .typicalTokens = invariantTypicalTokens,
                    .matvecWarps = tuning.matvecWarps,
                    .tileHeight = height,
                    .isInvariant = tuning.batchInvariant};
    // With few rows the weights' bytes take longer than any matrix products.
    batches.prefersIntegers =
        tuning.gemm == Schedule::Gemm::Integers ||
        (tuning.gemm != Schedule::Gemm::Floats &&
         target.has(Target::FastIntegers) && !tuning.batchInvariant &&
         (maxTokens > narrowTokens || target.matrix == Target::Matrix::Fma));
    batches.prefersFp8 =
        tuning.gemm == Schedule::Gemm::Fp8 && maxTokens > narrowTokens;
    if (tuning.batchInvariant)
      return batches;
    batches.isSparse = maxTokens <= narrowTokens * 2 / 5;
    batches.isNarrow = maxTokens <= narrowTokens;
    batches.isCrowded = crowdedTokens && minTokens >= *crowdedTokens;
    batches.typicalTokens =
        takesMatvec(maxTokens) ? minTokens : std::max(minTokens, maxTokens / 4);
    return batches;
  }

  const Target &target;
  Schedule tuning;
  Preferences preferred;
  /// The longest batch in which experts have few rows.
  int64_t narrowTokens;
  /// The shortest in which they have very many.
  std::optional<int64_t> crowdedTokens;
};

} // namespace

std::unique_ptr<CostModel> createGpuCostModel(func::FuncOp function,
                                              const Target &target,
                                              const Schedule &tuning) {
  return std::make_unique<GpuCostModel>(function, target, tuning);
}

} // namespace moe
