// The launches that bring a sort's experts into the cache.

#include "Lowering.h"

#include "moe/KernelGen/Gpu/ExpertCache.h"

using namespace mlir;

namespace moe {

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
  plan::CacheOp state =
      plan.getCache(cache.experts(), {0, sort.getNumSlots()}, slotBytes,
                    cache.entryBytes(), cache.historyBytes());
  cache.directory = state.getDirectory();
  cache.history = state.getHistory();
  cache.slots = slots = state.getSlots();
  cache.places = places = plan.allocate("places", {cache.placesBytes(), 0});
  cache.misses = plan.allocate("misses", {cache.missesBytes(), 0});

  plan.launch(gen::admitExperts(cache, plan.getDense(sort.getIds())));
  gen::FetchShape shape(cache, plan.getMaxTokens());
  plan.launch(gen::fetchExperts(
      cache, shape, plan.allocate("arrivals", {shape.scratchBytes, 0})));
}

} // namespace moe
