// The passes that make every decision about a fused function.

#ifndef MOE_SCHEDULE_PASSES_H
#define MOE_SCHEDULE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace moe {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "moe/Schedule/Passes.h.inc"

} // namespace moe

#endif // MOE_SCHEDULE_PASSES_H
