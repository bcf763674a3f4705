#ifndef MOE_SCHEDULE_TUNINGKEY_H
#define MOE_SCHEDULE_TUNINGKEY_H

#include "moe/Target/Target.h"
#include "moe/Tuning/Table.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe {

/// The key of a fused function. Nothing if it has no routed, grouped matmul.
std::optional<TuningKey> findTuningKey(mlir::func::FuncOp function,
                                       const Target &target);

} // namespace moe

#endif // MOE_SCHEDULE_TUNINGKEY_H
