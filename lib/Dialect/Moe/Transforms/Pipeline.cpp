// The --moe-fuse pipeline.

#include "moe/Dialect/Moe/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace moe {

static SmallVector<std::string> listSwitchedOff(const FusionOptions &options) {
  SmallVector<std::string> names;
  for (auto [name, isOn] : {std::pair("route", options.route),
                            {"matmul", options.matmul},
                            {"epilogue", options.epilogue},
                            {"shared", options.shared},
                            {"combine", options.combine},
                            {"addends", options.addends}})
    if (!isOn)
      names.push_back(name);
  return names;
}

void buildFusePipeline(OpPassManager &pm, const FusionOptions &options) {
  OpPassManager &function = pm.nest<func::FuncOp>();
  if (options.route || options.matmul || options.shared || options.combine)
    function.addPass(createLiftTokensPass());
  // The matchers compare values, so equal ones must be the same.
  function.addPass(createSimplifyPass());
  function.addPass(createCSEPass());
  if (options.route)
    function.addPass(createFuseRoutePass());
  if (options.matmul && options.epilogue)
    function.addPass(createDropRescalePass());
  // Before the epilogues, which would otherwise take the routing weights.
  if (options.combine)
    function.addPass(createFuseCombinePass({options.reassociate}));
  if (options.matmul)
    function.addPass(createFuseMatmulPass());
  if (options.shared)
    function.addPass(createFuseSharedPass());
  if (options.epilogue)
    function.addPass(createFuseEpiloguePass());
  function.addPass(createSimplifyPass());
  // After the epilogues, which have the first choice of an addition.
  if (options.addends)
    function.addPass(createFuseAddendsPass());
  function.addPass(
      createReportUnfusedPass({options.remarks, listSwitchedOff(options)}));
  function.addPass(createMaskEmptySlotsPass());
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
  Option<bool> remarks = flag("remarks", "Say why anything does not fuse");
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
