#include "LlvmTool.h"

#include "StackOverflow.h"
#include "Tool.h"
#include "moe/Driver/Progress.h"
#include "moe/Support/ByteSize.h"
#include "moe/Support/FileRoles.h"

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/VirtualFileSystem.h"

using namespace moe;
using llvm::StringRef;
namespace cl = llvm::cl;

bool ByteSizeParser::parse(cl::Option &option, StringRef name, StringRef text,
                           long long &bytes) {
  Result<int64_t> size = parseByteSize(text);
  if (!size)
    return option.error(size.error().message);
  bytes = *size;
  return false;
}

/// MLIR and LLVM open these options' files themselves, and do not give out all
/// of the values.
static Status claimUpstreamFiles(llvm::ArrayRef<char *> arguments) {
  static constexpr StringRef inputs[] = {"irdl-file", "load-dialect-plugin",
                                         "load-pass-plugin"};
  static constexpr StringRef outputs[] = {
      "info-output-file",         "log-actions-to",
      "mlir-generate-reproducer", "mlir-pass-pipeline-crash-reproducer",
      "profile-actions-to",       "remarks-output-file"};
  for (size_t i = 1; i < arguments.size(); ++i) {
    StringRef argument = arguments[i];
    if (argument == "--")
      break;
    auto [name, path] = argument.ltrim('-').split('=');
    if (!argument.contains('=') && i + 1 < arguments.size())
      path = arguments[i + 1];
    if (!argument.starts_with('-') || path.empty())
      continue;
    if (llvm::is_contained(inputs, name))
      MOE_TRY(claimInput(path.str()));
    if (llvm::is_contained(outputs, name))
      MOE_TRY(claimOutput(path.str()));
  }
  return {};
}

int moe::runLlvmTool(int argc, char **argv, StringRef name, StringRef overview,
                     llvm::function_ref<Status()> run) {
  startTool();
  llvm::InitLLVM init(argc, argv);
  reportStackOverflow(name);
  cl::SetVersionPrinter(
      [name](llvm::raw_ostream &stream) { stream << describeVersion(name); });
  // LLVM would replace an argument @FILE with the options that FILE holds.
  llvm::vfs::InMemoryFileSystem noFiles;
  std::ignore = noFiles.setCurrentWorkingDirectory("/none");
  cl::ParseCommandLineOptions(argc, argv, overview, nullptr, &noFiles);

  Status status = claimUpstreamFiles({argv, argv + argc});
  if (status)
    status = run();
  showProgress("");
  if (!status && !status.error().message.empty())
    llvm::errs() << name << ": error: " << status.error().message << '\n';
  return status ? 0 : 1;
}
