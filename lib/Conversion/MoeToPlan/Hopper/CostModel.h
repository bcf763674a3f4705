// The schedule of a layer on Hopper, where no tuning table gives one.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_HOPPER_COSTMODEL_H
#define MOE_LIB_CONVERSION_MOETOPLAN_HOPPER_COSTMODEL_H

#include "moe/Target/Schedule.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe::hopper {

/// What holds for one range of token counts.
struct VariantSchedule {
  bool takesMatvec;
  /// The matvec chooses the experts itself, rather than wait for a launch.
  bool reroutes;
  int64_t matvecWarps;
  int tileHeight;
  /// The T for which the matvec and the router split their work.
  int64_t typicalTokens;
};

class CostModel {
public:
  CostModel(mlir::func::FuncOp function, const Schedule &given);

  llvm::SmallVector<int64_t> variantStarts() const;

  VariantSchedule scheduleFor(int64_t minTokens, int64_t maxTokens) const;

private:
  Schedule schedule;
  /// The longest batch in which experts have few rows.
  int64_t narrowTokens;
};

} // namespace moe::hopper

#endif // MOE_LIB_CONVERSION_MOETOPLAN_HOPPER_COSTMODEL_H
