// The launches that bring a sort's experts into the cache, or leave them to the
// CPU.

#include "Lowering.h"

using namespace mlir;

namespace moe {

/// A block keeps the caller's larger ones off its multiprocessor, so there are
/// only as many as keep the link busy.
static constexpr int64_t foresightBlocks = 64;

gen::HostPairs GpuLowering::describeHostPairs(const HostShare &share) {
  gen::HostPairs pairs{.mostRows = HostShare::mostRows,
                       .resultWidth = share.combine.getWidth()};
  for (auto [input, width] : share.inputs) {
    bool isPerToken = getStaticElements(getTensorType(input)) == width;
    // A reshape that follows the sort is not lowered yet.
    while (!plan.findStorage(input))
      input = input.getDefiningOp()->getOperand(0);
    pairs.inputs.push_back({denseRows(input), width, isPerToken});
  }
  plan::Affine perPair{0, 4 * share.sort.getNumSlots()};
  pairs.ownIds = plan.allocate("own_ids", perPair);
  pairs.rowOfPair = plan.allocate("host_rows", perPair);
  pairs.pairs = plan.allocate("host_pairs", {pairs.pairsBytes(), 0});
  return pairs;
}

void GpuLowering::fetchExperts(SortOp sort) {
  gen::ExpertCache cache{target, sort};
  int64_t slotBytes = 0;
  for (auto op : sort->getBlock()->getOps<GroupedMatmulOp>()) {
    if (op.getSort() != sort)
      continue;
    for (auto [weight, firstRow, matrix] :
         llvm::zip(op.getWeights(), op.getRowOffsets(),
                   gen::packedMatrices(target, op))) {
      offsetsInSlot[op].push_back(slotBytes);
      cache.matrices.push_back({matrix, plan.getHostWeight(weight),
                                getShape(weight)[1], firstRow, slotBytes});
      slotBytes += static_cast<int64_t>(
          llvm::alignTo(matrix.expertBytes(), target.alignment));
    }
  }
  if (sort->hasAttr(kSharedAttr)) {
    HostShare share = *HostShare::find(sort);
    sharedCombine = share.combine;
    hostPairs = describeHostPairs(share);
  }
  plan::CacheOp state =
      plan.getCache(cache.experts(), {0, sort.getNumSlots()},
                    {.slot = slotBytes,
                     .entry = cache.entryBytes(),
                     .history = cache.historyBytes(),
                     .forecast = cache.arrivalsBytes(foresightBlocks),
                     .mailbox = hostPairs ? hostPairs->mailboxBytes() : 0});
  cache.directory = state.getDirectory();
  cache.history = state.getHistory();
  cache.slots = slots = state.getSlots();

  // A shorter batch leaves many experts unused, and its attention is brief.
  constexpr int64_t foreseenRows = 8;
  if (plan.getMinTokens() * sort.getNumSlots() >=
      foreseenRows * cache.experts()) {
    Value forecast = state.getForecast();
    plan.launch(gen::foreseeExperts(cache, forecast), plan::Device::Link);
    plan.launch(gen::fetchExperts(cache, forecast, foresightBlocks),
                plan::Device::Link);
  }

  int64_t blocks = gen::countFetchBlocks(cache, plan.getMaxTokens());
  Value arrivals = plan.allocate("arrivals", {cache.arrivalsBytes(blocks), 0});
  places = plan.allocate("places", {8 * cache.experts(), 0});
  if (hostPairs)
    hostPairs->mailbox = state.getMailbox();
  plan.launch(gen::admitExperts(cache, plan.getDense(sort.getIds()), places,
                                arrivals, hostPairs ? &*hostPairs : nullptr));
  if (hostPairs) {
    plan.launch(gen::sendPairs(cache, *hostPairs));
    plan.launchOnHost(state.getMailbox());
  }
  plan.launch(gen::fetchExperts(cache, arrivals, blocks));
}

Value GpuLowering::getOwnIds(SortOp sort) {
  return sort->hasAttr(kSharedAttr) ? hostPairs->ownIds
                                    : plan.getDense(sort.getIds());
}

} // namespace moe
