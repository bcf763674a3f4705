// The --moe-fuse pipeline.

#include "moe/Dialect/Moe/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace moe {

void buildFusePipeline(OpPassManager &pm, const FusionOptions &options) {
  OpPassManager &function = pm.nest<func::FuncOp>();
  // The matchers compare values, so equal ones must be the same.
  function.addPass(createSimplifyPass());
  function.addPass(createCSEPass());
  if (options.route)
    function.addPass(createFuseRoutePass({options.remarks}));
  if (options.matmul && options.epilogue)
    function.addPass(createDropRescalePass());
  // Before the epilogues, which would otherwise take the routing weights.
  if (options.combine)
    function.addPass(
        createFuseCombinePass({options.reassociate, options.remarks}));
  if (options.addends)
    function.addPass(createFuseAddendsPass());
  if (options.matmul)
    function.addPass(createFuseMatmulPass({options.remarks}));
  if (options.shared)
    function.addPass(createFuseSharedPass());
  if (options.epilogue)
    function.addPass(createFuseEpiloguePass({options.remarks}));
  function.addPass(createSimplifyPass());
}

namespace {

#define GEN_PASS_REGISTRATION
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

struct FuseFlags : PassPipelineOptions<FuseFlags> {
  Option<bool> flag(StringRef name, StringRef help, bool standard = true) {
    return {*this, name, llvm::cl::desc(help), llvm::cl::init(standard)};
  }

  Option<bool> route = flag("route", "Fuse routers");
  Option<bool> matmul = flag("matmul", "Make grouped matmuls");
  Option<bool> epilogue = flag("epilogue", "Fold ops into matmuls' epilogues");
  Option<bool> shared = flag("shared", "Make the shared expert's matmuls");
  Option<bool> combine = flag("combine", "Fuse weighted sums of slots");
  Option<bool> addends = flag("addends", "Fold later additions into the sums");
  Option<bool> reassociate =
      flag("reassociate", "Also fuse sums in another order", false);
  Option<bool> remarks = flag("remarks", "Say why a near miss does not fuse");
};

} // namespace

void registerMoePasses() {
  registerMoeTransformsPasses();
  PassPipelineRegistration<FuseFlags>(
      "moe-fuse", "Run every fusion",
      [](OpPassManager &pm, const FuseFlags &flags) {
        buildFusePipeline(pm, {.route = flags.route,
                               .matmul = flags.matmul,
                               .epilogue = flags.epilogue,
                               .shared = flags.shared,
                               .combine = flags.combine,
                               .addends = flags.addends,
                               .reassociate = flags.reassociate,
                               .remarks = flags.remarks});
      });
}

} // namespace moe
