// Other people's passes; see docs/extending.md.

#ifndef MOE_TOOLS_COMMON_PLUGINS_H
#define MOE_TOOLS_COMMON_PLUGINS_H

#include "moe/Support/Result.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CommandLine.h"

namespace moe {

/// Registers the passes of these plug-ins.
Status loadPassPlugins(llvm::ArrayRef<std::string> paths);

/// moe-compile's --load-pass-plugin and --before-fusion.
class PluginFlags {
public:
  explicit PluginFlags(llvm::cl::OptionCategory &category);

  const llvm::cl::Option &getPassFlags() const { return passFlags; }

  /// Loads the plug-ins, and runs the passes that --before-fusion names.
  Status runBeforeFusion(mlir::ModuleOp module) const;

private:
  llvm::cl::list<std::string> plugins;
  llvm::cl::list<std::string> passFlags;
};

} // namespace moe

#endif // MOE_TOOLS_COMMON_PLUGINS_H
