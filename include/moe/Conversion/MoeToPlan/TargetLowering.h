// How a target takes part in `--moe-to-plan`.

#ifndef MOE_CONVERSION_MOETOPLAN_TARGETLOWERING_H
#define MOE_CONVERSION_MOETOPLAN_TARGETLOWERING_H

#include "moe/Conversion/MoeToPlan/PlanBuilder.h"
#include "moe/Target/Schedule.h"

namespace moe {

/// A target's state for one variant.
class VariantLowering {
public:
  virtual ~VariantLowering() = default;

  /// Sees every live op first, in order. To take one, it binds the tensor
  /// results and returns true; it may launch nothing until it meets a user.
  /// What it leaves, fused or not, runs in plain kernels. Those ignore the
  /// storage of `!moe.groups` and read the sort's ids.
  virtual bool lower(mlir::Operation *op) = 0;

  /// Writes a value with a private layout to `destination`, densely.
  virtual void materialize(mlir::Value value, mlir::Value destination) {
    llvm_unreachable("the target bound a layout that it cannot convert");
  }
};

class TargetLowering {
public:
  virtual ~TargetLowering() = default;

  /// The token counts at which a new variant starts, in any order. Those
  /// outside 2 to the maximum are ignored.
  virtual llvm::SmallVector<int64_t>
  getVariantStarts(mlir::func::FuncOp function) const {
    return {};
  }

  /// Null leaves every op to the plain kernels.
  virtual std::unique_ptr<VariantLowering>
  beginVariant(PlanBuilder &builder) const {
    return nullptr;
  }
};

std::unique_ptr<TargetLowering> createCpuLowering();
std::unique_ptr<TargetLowering> createHopperLowering(const Schedule &schedule);
std::unique_ptr<TargetLowering>
createPortableGpuLowering(const Schedule &schedule);

} // namespace moe

#endif // MOE_CONVERSION_MOETOPLAN_TARGETLOWERING_H
