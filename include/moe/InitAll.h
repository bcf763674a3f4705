// Registers the dialects and passes that the tools know.

#ifndef MOE_INITALL_H
#define MOE_INITALL_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Dialect/Moe/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Passes.h"

namespace moe {

inline void registerAllDialects(mlir::DialectRegistry &registry) {
  registry.insert<mlir::func::FuncDialect>();
  registry.insert<MoeDialect>();
}

inline void registerAllPasses() {
  mlir::registerTransformsPasses();
  registerMoePasses();
}

} // namespace moe

#endif // MOE_INITALL_H
