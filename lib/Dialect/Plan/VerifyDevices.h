#ifndef MOE_LIB_DIALECT_PLAN_VERIFYDEVICES_H
#define MOE_LIB_DIALECT_PLAN_VERIFYDEVICES_H

#include "moe/Dialect/Plan/PlanOps.h"

namespace moe::plan {

/// Checks that launches on the link and on the host race with nothing, so that
/// the variant can be replayed in its order.
mlir::LogicalResult verifyDevices(VariantOp variant);

} // namespace moe::plan

#endif // MOE_LIB_DIALECT_PLAN_VERIFYDEVICES_H
