#include "Plugins.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace moe;
namespace cl = llvm::cl;

Status moe::loadPassPlugins(llvm::ArrayRef<std::string> paths) {
  if (!paths.empty() && !MOE_PASS_PLUGINS)
    return makeError("this build takes no plug-ins; build moec from source, ",
                     "with MOE_PASS_PLUGINS on");
  for (const std::string &path : paths) {
    // For a bare name, the loader would search everywhere but here.
    llvm::Expected<mlir::PassPlugin> plugin = mlir::PassPlugin::load(
        llvm::is_contained(path, '/') ? path : "./" + path);
    if (!plugin)
      return makeError("--load-pass-plugin: ",
                       llvm::toString(plugin.takeError()));
    plugin->registerPassRegistryCallbacks();
  }
  return {};
}

PluginFlags::PluginFlags(cl::OptionCategory &category)
    : plugins("load-pass-plugin", cl::value_desc("file"),
              cl::desc("Load passes from a plug-in"), cl::cat(category)),
      passFlags("before-fusion", cl::value_desc("pass[=options]"),
                cl::desc("Run this pass on the graph first; may repeat"),
                cl::cat(category)) {}

Status PluginFlags::runBeforeFusion(mlir::ModuleOp module) const {
  MOE_TRY(loadPassPlugins(plugins));
  if (passFlags.empty())
    return {};
  mlir::PassManager passes(module->getName(),
                           mlir::PassManager::Nesting::Implicit);
  for (llvm::StringRef flag : passFlags) {
    auto [name, options] = flag.split('=');
    const mlir::PassRegistryEntry *entry = mlir::PassInfo::lookup(name);
    if (!entry)
      entry = mlir::PassPipelineInfo::lookup(name);
    if (!entry)
      return makeError("--before-fusion: there is no pass '", name.str(),
                       "'; is its plug-in loaded?");
    std::string problem;
    auto note = [&](const llvm::Twine &message) {
      problem = ": " + message.str();
      return mlir::failure();
    };
    if (failed(entry->addToPipeline(passes, options, note)))
      return makeError("--before-fusion: cannot add '", flag.str(), "'",
                       problem);
  }
  // This fails, and does nothing, in a tool without MLIR's printing flags.
  std::ignore = mlir::applyPassManagerCLOptions(passes);
  if (failed(passes.run(module)))
    return makeError("a pass of --before-fusion failed");
  return {};
}
