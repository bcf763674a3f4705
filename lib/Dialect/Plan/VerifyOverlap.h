#ifndef MOE_LIB_DIALECT_PLAN_VERIFYOVERLAP_H
#define MOE_LIB_DIALECT_PLAN_VERIFYOVERLAP_H

#include "mlir/IR/BuiltinOps.h"

namespace moe::plan {

/// Checks what each launch touches while the one before it may still run. It
/// compares buffers and not bytes: the replay of the workspace has shown that
/// no other buffer is written over one that is still to be read.
mlir::LogicalResult verifyOverlap(mlir::ModuleOp module);

} // namespace moe::plan

#endif // MOE_LIB_DIALECT_PLAN_VERIFYOVERLAP_H
