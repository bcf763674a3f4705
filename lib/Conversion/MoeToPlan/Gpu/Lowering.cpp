#include "Lowering.h"

#include "moe/Schedule/Graph.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

bool GpuLowering::lower(Operation *op) {
  if (isa<MulMatOp, GroupedMatmulOp>(op) && !takesSchedule(op, target))
    return false;
  return TypeSwitch<Operation *, bool>(op)
      // A narrowing may have been done by its producer.
      .Case<CastOp, ReshapeOp>([&](Value result) {
        return plan.findStorage(result) || lowerWidening(result);
      })
      // The sort itself runs when a GEMM first needs it.
      .Case([&](SortOp sort) {
        if (sort->hasAttr(kOffloadAttr))
          fetchExperts(sort);
        return true;
      })
      .Case<MulMatOp, RouteOp, SortTablesOp, GroupedMatmulOp, CombineOp>(
          [&](auto known) {
            lowerOp(known);
            return true;
          })
      .Default(false);
}

std::unique_ptr<TargetLowering> createGpuLowering(PlanBuilder &builder) {
  return std::make_unique<GpuLowering>(builder);
}

} // namespace moe
