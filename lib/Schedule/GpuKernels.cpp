#include "GpuKernels.h"

#include "CostModel.h"
#include "moe/KernelGen/Gpu/Matvec.h"
#include "moe/KernelGen/Gpu/MultistageGemm.h"
#include "moe/KernelGen/Gpu/WarpgroupGemm.h"
#include "moe/Schedule/Graph.h"

using namespace mlir;

namespace moe {

Attribute chooseExactProduct(Value matrix, const Target &target,
                             const Batches &batches) {
  MLIRContext *context = matrix.getContext();
  int64_t rows = countRows(matrix);
  int64_t results = batches.typicalTokens * rows;
  // With fewer rows or tokens its blocks would be too few. Four warps share
  // their loads once there are blocks enough.
  if (rows >= 64 && batches.typicalTokens >= 128 &&
      !getFormat(matrix.getType())->isQuantized() && target.multipliesBf16())
    return Bf16x3ProductAttr::get(context, int64_t{gen::bf16x3Side} *
                                               (results >= 1 << 18 ? 2 : 1));
  // Few tokens need every multiprocessor; more need each load used often.
  int64_t narrowness = target.tileLanes() / target.warpSize;
  if (results <= 2048)
    return FmaProductAttr::get(context, /*tokens=*/1, /*rows=*/1,
                               /*warps=*/8 * narrowness);
  // Each lane of a warp ends with one of the sums.
  int64_t tokens = narrowness > 1 ? 2 : 4;
  int64_t mostRows = std::min<int64_t>(8, target.warpSize / tokens);
  return FmaProductAttr::get(context, tokens, rows >= mostRows ? mostRows : 1,
                             /*warps=*/4 * narrowness);
}

/// The fewest that give the launch its warps, and leave few of them idle.
static int64_t chooseSlices(const gen::PackedMatrix &matrix, int64_t pairs,
                            int64_t most, int64_t warps) {
  int64_t wanted = llvm::divideCeilSigned(warps, pairs * matrix.matvecBlocks());
  int64_t slices = gen::fewestMatvecSlices(matrix);
  for (int64_t count = slices; count <= most && slices < wanted; ++count) {
    int64_t idle = (count - matrix.depthSteps() % count) % count;
    if (idle <= matrix.depthSteps() / 8)
      slices = count;
  }
  return slices;
}

/// As many tiles as registers hold.
static int64_t chooseBatch(const gen::PackedMatrices &matrices, int64_t slices,
                           int threads) {
  const gen::PackedMatrix &matrix = matrices.front();
  int64_t words = int64_t{4} * matrix.tile.atom.quartersPerLane();
  for (const gen::PackedMatrix &each : matrices) {
    // A grid's points may all be looked up at once.
    const auto *points = each.tile.find(gen::TileLayout::Part::Point);
    words += each.tile.words + (points ? points->strands * points->count : 0);
  }
  int64_t wordsInFlight = threads > 512 ? 40 : 64;
  // Scaled rows have more factors, and f32 takes twice the registers.
  if (!matrix.tile.atom.element.isBF16() || matrix.hasPlainRows)
    wordsInFlight = 32;
  int64_t tiles = llvm::divideCeilSigned(matrix.depthSteps(), slices);
  int64_t batch = std::clamp<int64_t>(wordsInFlight / words, 1, tiles);
  while (tiles % batch != 0)
    --batch;
  return batch;
}

MatvecAttr chooseMatvec(GroupedMatmulOp op, const Target &target,
                        const Batches &batches) {
  // With more, the router's registers would slow the matvec.
  constexpr int64_t mostReroutedExperts = 1024;
  RouteOp router = findRouter(op);
  bool reroutes = batches.maxTokens == 1 && router && !isOffloaded(op) &&
                  router.getNumExperts() <= mostReroutedExperts;
  int64_t slots = op.isDense() ? 1 : op.getSort().getNumSlots();
  gen::PackedMatrices matrices = gen::packedMatrices(target, op);
  bool sumsSlots = findSlotSum(op) &&
                   slots <= gen::mostSummedSlots(target, matrices.front());
  int64_t summed = sumsSlots ? slots : 1;

  // Where instructions are the limit, each warp's start and end count.
  const gen::TileLayout &tile = matrices.front().tile;
  bool isBusy =
      tile.atom.isScalar || (tile.format->grid && batches.typicalTokens > 1);
  int64_t warps = batches.matvecWarps / (isBusy ? 2 : 1);
  // More slices read longer runs of plain rows. A short launch gains more from
  // leaving room for the next.
  if (matrices.front().hasPlainRows &&
      (batches.typicalTokens > 1 || op.getDepth() > 2048))
    warps *= 2;
  int64_t slices = chooseSlices(
      matrices.front(), batches.typicalTokens * slots,
      gen::mostMatvecSlices(target, matrices.front(), summed), warps);
  int64_t batch =
      chooseBatch(matrices, slices, gen::matvecThreads(target, summed, slices));
  return MatvecAttr::get(op.getContext(), slices, batch, reroutes, sumsSlots);
}

/// The matmuls that share the op's sort. With one tile height, they also share
/// its launch.
static SmallVector<GroupedMatmulOp, 2> sharingTiles(GroupedMatmulOp op,
                                                    const Target &target) {
  if (op.isDense())
    return {op};
  SmallVector<GroupedMatmulOp, 2> matmuls;
  for (Operation *user : op.getSort()->getUsers())
    if (auto matmul = dyn_cast<GroupedMatmulOp>(user);
        matmul && takesSchedule(matmul, target))
      matmuls.push_back(matmul);
  return matmuls;
}

static int64_t chooseTileHeight(
    GroupedMatmulOp op, const Target &target, const Batches &batches,
    function_ref<bool(const gen::PackedMatrices &, int64_t)> fits) {
  auto height = static_cast<int64_t>(
      llvm::alignTo(batches.tileHeight, gen::tileHeightStep));
  int64_t lowest = gen::lowestTile(target);
  for (GroupedMatmulOp matmul : sharingTiles(op, target)) {
    gen::PackedMatrices matrices = gen::packedMatrices(target, matmul);
    while (height > lowest && !fits(matrices, height))
      height = std::max(height - gen::tileHeightStep, lowest);
  }
  return height;
}

MultistageGemmAttr chooseMultistageGemm(GroupedMatmulOp op,
                                        const Target &target,
                                        const Batches &batches) {
  auto schedule = [&](const gen::PackedMatrices &matrices, int64_t height,
                      int64_t stages) {
    return MultistageGemmAttr::get(op.getContext(), height, stages,
                                   batches.prefersIntegers &&
                                       gen::canMultiplyBytes(target, matrices));
  };
  int64_t height = chooseTileHeight(
      op, target, batches,
      [&](const gen::PackedMatrices &matrices, int64_t rows) {
        return gen::fits(target, matrices,
                         schedule(matrices, rows, gen::fewestStages));
      });
  // One stage more is worth having only if it costs no resident block.
  gen::PackedMatrices matrices = gen::packedMatrices(target, op);
  MultistageGemmAttr shallow = schedule(matrices, height, gen::fewestStages);
  MultistageGemmAttr deep = schedule(matrices, height, gen::fewestStages + 1);
  bool isFree = gen::fits(target, matrices, deep) &&
                gen::countResidentBlocks(target, matrices, deep) >=
                    gen::countResidentBlocks(target, matrices, shallow);
  return isFree ? deep : shallow;
}

/// A shallower job is over too soon to pay for being split, or for a cluster.
static bool isDeep(GroupedMatmulOp op) {
  return !op.isDense() && op.getDepth() >= 4096;
}

/// Quantised weights are too small for a shared copy to matter.
static bool gainsFromClusters(GroupedMatmulOp op) {
  return isDeep(op) &&
         !getFormat(op.getWeights().front().getType())->isQuantized();
}

static constexpr int64_t sharingTileHeight = 32;

/// With so few rows a block waits for its own decoding, and not for memory.
static bool gainsFromSharing(GroupedMatmulOp op, const Target &target) {
  gen::PackedMatrices matrices = gen::packedMatrices(target, op);
  return !op.isDense() && !isDeep(op) &&
         matrices.front().tile.format->isQuantized() &&
         gen::fitsWarpgroups(target, matrices, sharingTileHeight, 2,
                             /*fp8=*/false);
}

WarpgroupGemmAttr chooseWarpgroupGemm(GroupedMatmulOp op, const Target &target,
                                      const Batches &batches) {
  constexpr int64_t deepestHalved = 8192;
  auto takesFp8 = [&](const gen::PackedMatrices &matrices) {
    return batches.prefersFp8 && gen::canMultiplyFp8(matrices);
  };
  bool shares =
      batches.isSparse && !batches.prefersFp8 &&
      llvm::all_of(sharingTiles(op, target), [&](GroupedMatmulOp each) {
        return gainsFromSharing(each, target);
      });
  int64_t height = chooseTileHeight(
      op, target, batches,
      [&](const gen::PackedMatrices &matrices, int64_t rows) {
        return shares ? rows <= sharingTileHeight
                      : gen::fitsWarpgroups(target, matrices, rows, 1,
                                            takesFp8(matrices));
      });
  bool takesClusters =
      batches.isCrowded &&
      llvm::all_of(sharingTiles(op, target), gainsFromClusters);
  auto schedule = [&](int64_t parts, int64_t jobs, bool overlap) {
    return WarpgroupGemmAttr::get(
        op.getContext(), height, takesClusters ? 2 : 1,
        /*streams_weights=*/batches.isNarrow, parts, jobs, overlap,
        shares ? 2 : 1, takesFp8(gen::packedMatrices(target, op)));
  };
  WarpgroupGemmAttr whole = schedule(1, 0, false);
  if (!isDeep(op))
    return whole;
  int64_t jobs = gen::countWarpgroupJobs(op, gen::packedMatrices(target, op),
                                         whole, batches.maxTokens);
  // There may then be fewer jobs than multiprocessors.
  bool overlap =
      !batches.isInvariant && jobs <= int64_t{2} * target.multiprocessors;
  return schedule(op.getDepth() > deepestHalved ? 4 : 2,
                  overlap ? jobs : target.multiprocessors, overlap);
}

} // namespace moe
