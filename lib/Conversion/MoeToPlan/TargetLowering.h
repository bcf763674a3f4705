// How a family of targets takes part in `--convert-moe-to-plan`.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_TARGETLOWERING_H
#define MOE_LIB_CONVERSION_MOETOPLAN_TARGETLOWERING_H

#include "PlanBuilder.h"

namespace moe {

/// A target's state for one variant.
class TargetLowering {
public:
  virtual ~TargetLowering() = default;

  /// Sees every live op first, in order. To take one, it binds the tensor
  /// results and returns true; it may launch nothing until it meets a user.
  /// What it leaves, fused or not, runs in plain kernels. Those ignore the
  /// storage of `!moe.groups` and read the sort's ids.
  virtual bool lower(mlir::Operation *op) = 0;

  /// Writes a value with an encoding to `destination`, densely.
  virtual void materialize(mlir::Value value, mlir::Value destination) {
    llvm_unreachable("the target bound an encoding that it cannot convert");
  }
};

std::unique_ptr<TargetLowering> createCpuLowering(PlanBuilder &builder);
std::unique_ptr<TargetLowering> createGpuLowering(PlanBuilder &builder);

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_TARGETLOWERING_H
