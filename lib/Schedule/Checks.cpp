#include "moe/Schedule/Checks.h"

#include "moe/Schedule/Graph.h"

using namespace mlir;

namespace moe {

LogicalResult forEachProduct(func::FuncOp function, const Target &target,
                             function_ref<LogicalResult(Operation *)> visit) {
  if (failed(checkOffload(function)))
    return failure();
  SmallVector<Operation *> products;
  for (Operation &op : function.getOps()) {
    if (!takesSchedule(&op, target)) {
      if (op.hasAttr(kScheduleAttr) || op.hasAttr(kLayoutsAttr))
        return op.emitOpError()
               << "has only one kernel on " << target.name << "; remove its "
               << kScheduleAttr << " and " << kLayoutsAttr;
      continue;
    }
    if (auto matmul = dyn_cast<GroupedMatmulOp>(op);
        matmul && failed(checkLayouts(matmul, target)))
      return failure();
    products.push_back(&op);
  }
  return success(llvm::all_of(
      products, [&](Operation *op) { return succeeded(visit(op)); }));
}

std::optional<int64_t> requireMaxTokens(ModuleOp module) {
  std::optional<int64_t> tokens = getMaxTokens(module);
  if (!tokens)
    emitError(module.getLoc(),
              "the module has no schedules; run --moe-assign-schedules");
  return tokens;
}

LogicalResult checkDecisions(func::FuncOp function, const Target &target,
                             int64_t maxTokens) {
  if (failed(checkRotations(function)))
    return failure();
  SmallVector<int64_t> ends = findVariantEnds(function, maxTokens);
  return forEachProduct(function, target, [&](Operation *op) {
    auto matmul = dyn_cast<GroupedMatmulOp>(op);
    return success(
        succeeded(checkSchedule(op, target, maxTokens)) &&
        (!matmul || succeeded(checkEncodings(matmul, target, ends))));
  });
}

} // namespace moe
