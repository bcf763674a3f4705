// Fusion of the `moe` dialect, and its inverse.

#ifndef MOE_DIALECT_MOE_TRANSFORMS_PASSES_H
#define MOE_DIALECT_MOE_TRANSFORMS_PASSES_H

#include "mlir/Pass/PassManager.h"

namespace moe {

/// A switch for each fusion.
struct FusionOptions {
  bool route = true;
  bool matmul = true;
  bool epilogue = true;
  bool shared = true;
  bool combine = true;
  bool addends = true;
  /// Emits a remark for each near miss.
  bool remarks = false;
};

/// Adds `--moe-fuse` to a pass manager that runs on modules.
void buildFusePipeline(mlir::OpPassManager &pm,
                       const FusionOptions &options = {});

void registerMoePasses();

} // namespace moe

#endif // MOE_DIALECT_MOE_TRANSFORMS_PASSES_H
