// Other people's passes; see docs/extending.md.

#ifndef MOE_TOOLS_COMMON_PLUGINS_H
#define MOE_TOOLS_COMMON_PLUGINS_H

#include "moe/Support/Result.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CommandLine.h"

namespace moe {

/// Registers the passes of a plug-in, or exits with the reason. It is an
/// option's callback, so that later options may name those passes.
void loadPassPlugin(const std::string &path);

/// moe-compile's --load-pass-plugin and --before-fusion.
class PluginFlags {
public:
  explicit PluginFlags(llvm::cl::OptionCategory &category);

  /// Runs the passes that --before-fusion names, if any.
  Status runBeforeFusion(mlir::ModuleOp module) const;

private:
  llvm::cl::list<std::string> plugins;
  llvm::cl::list<std::string> pipelines;
};

} // namespace moe

#endif // MOE_TOOLS_COMMON_PLUGINS_H
