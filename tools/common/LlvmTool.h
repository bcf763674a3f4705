// The `main` of the tools that parse their options with LLVM.

#ifndef MOE_TOOLS_COMMON_LLVMTOOL_H
#define MOE_TOOLS_COMMON_LLVMTOOL_H

#include "moe/Driver/Progress.h"
#include "moe/Support/Result.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

namespace moe {

/// Parses `Options`, whose `category` holds them all, and gives them to `run`.
/// An error without a message is one that MLIR has already printed.
template <typename Options, typename Run>
int runLlvmTool(int argc, char **argv, llvm::StringRef name,
                llvm::StringRef overview, Run run) {
  llvm::InitLLVM init(argc, argv);
  Options options;
  llvm::cl::HideUnrelatedOptions(options.category);
  llvm::cl::ParseCommandLineOptions(argc, argv, overview);
  Status status = run(options);
  showProgress("");
  if (!status && !status.error().message.empty())
    llvm::errs() << name << ": error: " << status.error().message << '\n';
  return status ? 0 : 1;
}

} // namespace moe

#endif // MOE_TOOLS_COMMON_LLVMTOOL_H
