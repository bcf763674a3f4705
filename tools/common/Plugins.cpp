#include "Plugins.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace moe;
namespace cl = llvm::cl;

static Result<mlir::PassPlugin> openPlugin(const std::string &path) {
  if (!MOE_PASS_PLUGINS)
    return makeError("this build takes no plug-ins; build moec from source, ",
                     "with MOE_PASS_PLUGINS on");
  // For a bare name, the loader would search everywhere but here.
  llvm::Expected<mlir::PassPlugin> plugin = mlir::PassPlugin::load(
      llvm::is_contained(path, '/') ? path : "./" + path);
  if (!plugin)
    return makeError(llvm::toString(plugin.takeError()));
  return *plugin;
}

void moe::loadPassPlugin(const std::string &path) {
  Result<mlir::PassPlugin> plugin = openPlugin(path);
  if (!plugin) {
    cl::getRegisteredOptions()["load-pass-plugin"]->error(
        plugin.error().message);
    std::exit(1);
  }
  plugin->registerPassRegistryCallbacks();
}

PluginFlags::PluginFlags(cl::OptionCategory &category)
    : plugins("load-pass-plugin", cl::value_desc("file"),
              cl::desc("Load passes from a plug-in"), cl::cat(category)),
      pipelines("before-fusion", cl::value_desc("pass,..."),
                cl::desc("Run these passes on each layer's graph first"),
                cl::cat(category)) {
  plugins.setCallback(loadPassPlugin);
}

Status PluginFlags::runBeforeFusion(mlir::ModuleOp module) const {
  if (pipelines.empty())
    return {};
  mlir::PassManager passes(module->getName(),
                           mlir::PassManager::Nesting::Implicit);
  for (const std::string &pipeline : pipelines) {
    std::string problem;
    llvm::raw_string_ostream stream(problem);
    if (failed(mlir::parsePassPipeline(pipeline, passes, stream)))
      return makeError("--before-fusion: ",
                       llvm::StringRef(problem).rtrim().str());
  }
  // This fails, and does nothing, in a tool without MLIR's printing flags.
  std::ignore = mlir::applyPassManagerCLOptions(passes);
  if (failed(passes.run(module)))
    return makeError("a pass of --before-fusion failed");
  return {};
}
