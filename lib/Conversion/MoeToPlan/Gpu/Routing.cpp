// The router and the sort.

#include "Lowering.h"

using namespace mlir;

namespace moe::gpu {

/// With more, the router's registers would slow a matvec that repeats it.
static constexpr int64_t mostReroutedExperts = 1024;

void Variant::multiplyExactly(Value weight, Value input, Value result) {
  int64_t depth = getShape(weight).back();
  gen::ExactProduct product{getFormat(weight.getType()),
                            getStaticElements(getTensorType(weight)) / depth,
                            depth,
                            plan.getDense(weight),
                            denseRows(input),
                            result};
  launch(gen::multiplyExactly(plan.getLoc(), product, schedule.typicalTokens));
}

bool Variant::lowerOp(MulMatOp op) {
  RankedTensorType input = op.getInput().getType();
  if (!hasTokens(input) || hasTokens(op.getWeight().getType()) ||
      getStaticElements(input) != input.getShape().back())
    return false;
  multiplyExactly(op.getWeight(), op.getInput(), plan.getDestination(op));
  return true;
}

bool Variant::lowerOp(RouteOp op) {
  Value logits;
  if (op.getRouter()) {
    logits = plan.allocate("logits", {0, 4 * op.getNumExperts()});
    multiplyExactly(op.getRouter(), op.getInput(), logits);
  } else {
    logits = plan.getDense(op.getInput());
  }
  gen::Router router{op,
                     logits,
                     denseOrNull(op.getLogitBias()),
                     denseOrNull(op.getSelectionBias()),
                     denseOrNull(op.getGivenIds()),
                     plan.getDestination(op.getIds()),
                     plan.getDestination(op.getWeights())};
  launch(gen::chooseExperts(router));
  if (schedule.reroutes && op.getNumExperts() <= mostReroutedExperts)
    routers[router.ids] = router;
  return true;
}

/// The sort runs when a GEMM first needs it.
bool Variant::lowerOp(SortOp) { return true; }

gen::SortedPairs Variant::sortedBy(SortOp sort) {
  gen::SortedPairs sorted = sorts.lookup(sort);
  if (sorted.order)
    return sorted;
  sorted.tileHeight = std::numeric_limits<int>::max();
  for (Operation *user : sort->getUsers())
    if (auto matmul = dyn_cast<GroupedMatmulOp>(user)) {
      sorted.tileHeight = std::min(sorted.tileHeight, tileHeightOf(matmul));
      sorted.flagCount = std::max(sorted.flagCount, flagsOf(matmul));
    }
  if (sorted.flagCount)
    sorted.flags = plan.allocate("flags", {4 * sorted.flagCount, 0});
  plan::Affine perPair{0, 4 * sort.getNumSlots()};
  sorted.order = plan.allocate("order", perPair);
  sorted.position = plan.allocate("position", perPair);
  sorted.tiles =
      plan.allocate("tiles", gen::tileTableSize(sort, sorted.tileHeight));
  launchSort(sort, sorted);
  return sorts[sort] = sorted;
}

void Variant::launchSort(SortOp sort, const gen::SortedPairs &tables) {
  Value ids = plan.getDense(sort.getIds());
  launch(gen::sortPairs(sort, ids, tables, plan.getMaxTokens(),
                        /*idsAreSettled=*/ids == settledIds));
}

bool Variant::lowerOp(SortTablesOp op) {
  launchSort(op.getSort(), {plan.getDestination(op.getOrder()),
                            plan.getDestination(op.getPosition()),
                            plan.getDestination(op.getCounts())});
  return true;
}

} // namespace moe::gpu
