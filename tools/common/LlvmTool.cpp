#include "LlvmTool.h"

#include "StackOverflow.h"
#include "Tool.h"
#include "moe/Support/ByteSize.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/Progress.h"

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

std::vector<std::string> moe::peekOption(llvm::ArrayRef<char *> arguments,
                                         StringRef name) {
  std::vector<std::string> values;
  for (size_t i = 1; i < arguments.size(); ++i) {
    StringRef rest = arguments[i];
    if (rest == "--")
      break;
    if (!(rest.consume_front("--") || rest.consume_front("-")) ||
        !rest.consume_front(name))
      continue;
    if (rest.empty() && i + 1 < arguments.size())
      values.emplace_back(arguments[++i]);
    else if (rest.consume_front("=") && !rest.empty())
      values.emplace_back(rest);
  }
  return values;
}

/// MLIR and LLVM open these options' files themselves, and do not give out all
/// of the values.
static Status claimUpstreamFiles(llvm::ArrayRef<char *> arguments) {
  for (StringRef name :
       {"irdl-file", "load-dialect-plugin", "load-pass-plugin"})
    for (const std::string &path : peekOption(arguments, name))
      MOE_TRY(claimInput(path));
  for (StringRef name :
       {"info-output-file", "log-actions-to", "mlir-generate-reproducer",
        "mlir-pass-pipeline-crash-reproducer", "profile-actions-to",
        "remarks-output-file"})
    for (const std::string &path : peekOption(arguments, name))
      MOE_TRY(claimOutput(path));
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
