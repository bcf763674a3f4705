#include "moe/Dialect/Moe/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

void moe::buildFusePipeline(mlir::OpPassManager &pm, const FusionOptions &) {
  pm.addPass(mlir::createCSEPass());
}

void moe::registerMoePasses() {}
