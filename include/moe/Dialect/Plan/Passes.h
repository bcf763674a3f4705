#ifndef MOE_DIALECT_PLAN_PASSES_H
#define MOE_DIALECT_PLAN_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace moe::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "moe/Dialect/Plan/Passes.h.inc"

} // namespace moe::plan

#endif // MOE_DIALECT_PLAN_PASSES_H
