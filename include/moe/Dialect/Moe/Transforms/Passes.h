// Fusion of the `moe` dialect, and its inverse.

#ifndef MOE_DIALECT_MOE_TRANSFORMS_PASSES_H
#define MOE_DIALECT_MOE_TRANSFORMS_PASSES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace moe {

#define GEN_PASS_DECL
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// A switch for each fusion.
struct FusionOptions {
  bool route = true;
  bool matmul = true;
  bool epilogue = true;
  bool shared = true;
  bool combine = true;
  bool addends = true;
  /// Also fuses sums whose order differs, which changes their rounding.
  bool reassociate = false;
  /// Emits a remark for whatever does not fuse.
  bool remarks = false;
};

/// Adds `--moe-fuse` to a pass manager that runs on modules.
void buildFusePipeline(mlir::OpPassManager &pm,
                       const FusionOptions &options = {});

void registerMoePasses();

} // namespace moe

#endif // MOE_DIALECT_MOE_TRANSFORMS_PASSES_H
