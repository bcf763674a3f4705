// The router and the sort.

#include "Lowering.h"

#include "moe/KernelGen/Gpu/WarpgroupGemm.h"

using namespace mlir;

namespace moe {

void GpuLowering::multiplyExactly(Operation *op, Value weight, Value input,
                                  Value result) {
  int64_t depth = getShape(weight).back();
  gen::ExactProduct product{getFormat(weight.getType()),
                            getStaticElements(getTensorType(weight)) / depth,
                            depth,
                            plan.getDense(weight),
                            denseRows(input),
                            result};
  Attribute kernel = plan.getRange(op).getKernel();
  if (auto scalar = dyn_cast<FmaProductAttr>(kernel))
    plan.launch(
        gen::multiplyByFma({target.warpSize}, op->getLoc(), product, scalar));
  else
    plan.launch(gen::multiplyAsBf16x3(target, op->getLoc(), product,
                                      cast<Bf16x3ProductAttr>(kernel)));
}

void GpuLowering::lowerOp(MulMatOp op) {
  multiplyExactly(op, op.getWeight(), op.getInput(), plan.getDestination(op));
}

void GpuLowering::lowerOp(RouteOp op) {
  Value logits;
  if (op.getRouter()) {
    logits = plan.allocate("logits", {0, 4 * op.getNumExperts()});
    multiplyExactly(op, op.getRouter(), op.getInput(), logits);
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
  plan.launch(gen::chooseExperts({target.warpSize}, router));
  routers[op] = router;
}

/// What a GEMM needs of its sort, with no buffers yet.
static gen::SortedPairs describeTables(Attribute kernel) {
  if (auto gemm = dyn_cast<WarpgroupGemmAttr>(kernel))
    return {.tileHeight = static_cast<int>(gemm.getTileHeight() *
                                           gemm.getClusterBlocks()),
            .flagCount = gen::countFlags(gemm)};
  if (auto gemm = dyn_cast<MultistageGemmAttr>(kernel))
    return {.tileHeight = static_cast<int>(gemm.getTileHeight())};
  return {};
}

gen::SortedPairs GpuLowering::sortedFor(GroupedMatmulOp op,
                                        bool idsAreSettled) {
  gen::SortedPairs sorted = describeTables(plan.getRange(op).getKernel());
  SortOp sort = op.getSort();
  if (!sort)
    return sorted;
  if (auto known = sorts.find({sort, sorted.tileHeight}); known != sorts.end())
    return known->second;
  for (Operation *user : sort->getUsers()) {
    if (!getSchedule(user))
      continue;
    gen::SortedPairs other = describeTables(plan.getRange(user).getKernel());
    if (other.tileHeight == sorted.tileHeight)
      sorted.flagCount = std::max(sorted.flagCount, other.flagCount);
  }
  if (sorted.flagCount)
    sorted.flags = plan.allocate("flags", {4 * sorted.flagCount, 0});
  plan::Affine perPair{0, 4 * sort.getNumSlots()};
  sorted.order = plan.allocate("order", perPair);
  sorted.position = plan.allocate("position", perPair);
  sorted.tiles =
      plan.allocate("tiles", gen::tileTableSize(sort, sorted.tileHeight));
  plan.launch(gen::sortPairs(target, sort, getOwnIds(sort), sorted,
                             plan.getMaxTokens(), idsAreSettled));
  return sorts[{sort, sorted.tileHeight}] = sorted;
}

void GpuLowering::lowerOp(SortTablesOp op) {
  gen::SortedPairs tables{plan.getDestination(op.getOrder()),
                          plan.getDestination(op.getPosition()),
                          plan.getDestination(op.getCounts())};
  plan.launch(gen::sortPairs(target, op.getSort(),
                             plan.getDense(op.getSort().getIds()), tables,
                             plan.getMaxTokens(), /*idsAreSettled=*/false));
}

} // namespace moe
