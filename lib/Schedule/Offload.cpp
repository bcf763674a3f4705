// The pass that leaves experts in host memory, and its check.

#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"
#include "moe/Schedule/HostShare.h"
#include "moe/Schedule/Passes.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_OFFLOADEXPERTSPASS
#include "moe/Schedule/Passes.h.inc"

LogicalResult checkOffload(func::FuncOp function) {
  auto sorts = llvm::to_vector(function.getOps<SortOp>());
  for (SortOp sort : sorts)
    if (sort->hasAttr(kSharedAttr) &&
        !(sort->hasAttr(kOffloadAttr) && HostShare::find(sort)))
      return sort.emitOpError()
             << "is not offloaded, or its matmuls do not lead straight to one "
                "moe.combine; remove its "
             << kSharedAttr;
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

static LogicalResult offload(func::FuncOp function, bool mayShare) {
  eraseUnusedOps(function);
  for (auto op : function.getOps<MulMatIdOp>())
    return op.emitOpError("is not fused, so its experts cannot be offloaded; "
                          "leave out --no-fuse, or see --remarks");
  auto matmuls = function.getOps<GroupedMatmulOp>();
  if (llvm::all_of(matmuls, [](GroupedMatmulOp op) { return op.isDense(); }))
    return emitError(function.getLoc())
           << "@" << function.getName() << " has no routed experts to offload";
  for (auto sort : function.getOps<SortOp>()) {
    auto unit = UnitAttr::get(function.getContext());
    sort->setAttr(kOffloadAttr, unit);
    if (mayShare && !getFixedTokens(function) && HostShare::find(sort))
      sort->setAttr(kSharedAttr, unit);
  }
  return checkOffload(function);
}

namespace {

struct OffloadExperts : impl::OffloadExpertsPassBase<OffloadExperts> {
  using Base::Base;

  void runOnOperation() override {
    // Only a CUDA stream can wait for a word of host memory.
    const Target *target = lookUpTarget(getOperation());
    bool mayShare =
        !gpuOnly && (!target || target->family == Target::Family::NVVM);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(offload(function, mayShare)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace moe
