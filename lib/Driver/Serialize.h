// Maps the `plan` dialect onto the artifact's schema.

#ifndef MOE_LIB_DRIVER_SERIALIZE_H
#define MOE_LIB_DRIVER_SERIALIZE_H

#include "moe/Artifact/Artifact.h"
#include "moe/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace moe {

/// Fills in the kernels, programs and layers of a verified plan.
void serializePlan(mlir::ModuleOp module, const Target &target,
                   schema::ExecutableT &executable);

} // namespace moe

#endif // MOE_LIB_DRIVER_SERIALIZE_H
