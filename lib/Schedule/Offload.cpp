// The pass that leaves experts in host memory, and its check.

#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"
#include "moe/Schedule/Passes.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_OFFLOADEXPERTSPASS
#include "moe/Schedule/Passes.h.inc"

LogicalResult checkOffload(func::FuncOp function) {
  auto sorts = llvm::to_vector(function.getOps<SortOp>());
  if (llvm::none_of(sorts, [](SortOp op) { return op->hasAttr(kOffloadAttr); }))
    return success();
  // Fetching for one sort could evict what another's matmuls have yet to read.
  if (sorts.size() > 1)
    return sorts[1].emitOpError(
        "is the second in its function, and only the experts of one can be "
        "offloaded; give each block a function of its own");
  for (auto op : function.getOps<GroupedMatmulOp>())
    if (isOffloaded(op) && !llvm::all_of(op.getWeights(), isModelWeight))
      return op.emitOpError("takes its experts as an argument, and only a "
                            "moe.weight can be offloaded");
  return success();
}

static LogicalResult offload(func::FuncOp function) {
  eraseUnusedOps(function);
  for (auto op : function.getOps<MulMatIdOp>())
    return op.emitOpError("is not fused, so its experts cannot be offloaded; "
                          "leave out --no-fuse, or see --remarks");
  auto matmuls = function.getOps<GroupedMatmulOp>();
  if (llvm::all_of(matmuls, [](GroupedMatmulOp op) { return op.isDense(); }))
    return emitError(function.getLoc())
           << "@" << function.getName() << " has no routed experts to offload";
  for (auto sort : function.getOps<SortOp>())
    sort->setAttr(kOffloadAttr, UnitAttr::get(function.getContext()));
  return checkOffload(function);
}

namespace {

struct OffloadExperts : impl::OffloadExpertsPassBase<OffloadExperts> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(offload(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace moe
