// The `main` of the tools that parse their options with LLVM.

#ifndef MOE_TOOLS_COMMON_LLVMTOOL_H
#define MOE_TOOLS_COMMON_LLVMTOOL_H

#include "moe/Support/Result.h"

#include "llvm/Support/CommandLine.h"

namespace moe {

struct ByteSizeParser : llvm::cl::parser<long long> {
  using parser::parser;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): LLVM's way.
  static bool parse(llvm::cl::Option &option, llvm::StringRef name,
                    llvm::StringRef text, long long &bytes);
};

/// An option that takes 64M and the like; see `parseByteSize`.
using ByteSizeOption = llvm::cl::opt<long long, false, ByteSizeParser>;

/// The values that a command line gives an option, found without parsing it.
std::vector<std::string> peekOption(llvm::ArrayRef<char *> arguments,
                                    llvm::StringRef name);

/// Parses the registered options and calls `run`. Returns the exit status. An
/// error without a message is one that MLIR has already printed.
int runLlvmTool(int argc, char **argv, llvm::StringRef name,
                llvm::StringRef overview, llvm::function_ref<Status()> run);

/// The same for `Options`, whose `category` holds all that --help shows.
template <typename Options, typename Run>
int runLlvmTool(int argc, char **argv, llvm::StringRef name,
                llvm::StringRef overview, Run run) {
  Options options;
  llvm::cl::HideUnrelatedOptions(options.category);
  return runLlvmTool(argc, argv, name, overview, [&] { return run(options); });
}

} // namespace moe

#endif // MOE_TOOLS_COMMON_LLVMTOOL_H
