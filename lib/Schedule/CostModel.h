// Picks the kernels for which the IR has no schedule yet.

#ifndef MOE_LIB_SCHEDULE_COSTMODEL_H
#define MOE_LIB_SCHEDULE_COSTMODEL_H

#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Target/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe {

/// One function's, once its weights have their layouts.
class CostModel {
public:
  virtual ~CostModel() = default;

  /// The token counts after which the choices may change, in any order.
  virtual llvm::SmallVector<int64_t> getVariantEnds() const { return {}; }
  /// For an op that `takesSchedule`, and a range that crosses no such count.
  virtual mlir::Attribute chooseKernel(mlir::Operation *op, int64_t minTokens,
                                       int64_t maxTokens) const = 0;
};

std::unique_ptr<CostModel> createCpuCostModel(const Target &target);
std::unique_ptr<CostModel> createGpuCostModel(mlir::func::FuncOp function,
                                              const Target &target,
                                              const Schedule &tuning);

/// The matrix of a `moe.mul_mat` or of a router.
inline mlir::Value getMatrix(mlir::Operation *op) {
  auto route = llvm::dyn_cast<RouteOp>(op);
  return route ? route.getRouter() : llvm::cast<MulMatOp>(op).getWeight();
}

inline int64_t countRows(mlir::Value matrix) {
  return getStaticElements(getTensorType(matrix)) / getShape(matrix).back();
}

} // namespace moe

#endif // MOE_LIB_SCHEDULE_COSTMODEL_H
