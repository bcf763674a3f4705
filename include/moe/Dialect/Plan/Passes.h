#ifndef MOE_DIALECT_PLAN_PASSES_H
#define MOE_DIALECT_PLAN_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace moe::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "moe/Dialect/Plan/Passes.h.inc"

/// What `--plan-export-lifetimes` prints.
void exportLifetimes(mlir::ModuleOp module, llvm::raw_ostream &stream);

} // namespace moe::plan

#endif // MOE_DIALECT_PLAN_PASSES_H
