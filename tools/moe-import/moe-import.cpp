// Writes a model's expert blocks as unfused `moe` IR.

#include "LlvmTool.h"
#include "moe/Import/ImportFlags.h"
#include "moe/Model/Architecture.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"
#include "llvm/Support/CommandLine.h"

using namespace moe;
namespace cl = llvm::cl;

namespace {
struct Options {
  cl::OptionCategory category{"moe-import options"};
  cl::opt<std::string> model{cl::Positional, cl::desc("MODEL"),
                             cl::cat(category)};
  cl::opt<std::string> output{"o", cl::desc("Where to write the IR"),
                              cl::value_desc("file"), cl::init("-"),
                              cl::cat(category)};
  ImportFlags import{category};
  cl::opt<bool> listArchitectures{"list-architectures",
                                  cl::desc("Print the supported architectures"),
                                  cl::cat(category)};
};
} // namespace

static Status run(const Options &options) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (options.listArchitectures) {
    for (const Architecture &architecture : allArchitectures())
      stream << architecture.name << '\n';
    return writeFileAtomically(options.output, text);
  }
  if (options.model.empty())
    return makeError("no model is given; see 'moe-import --help'");

  MOE_TRY(claimOutput(options.output));
  MOE_TRY(claimInput(options.model));
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = loadModule(context, options.model, options.import.get());
  MOE_TRY(module);
  (*module)->print(stream);
  return writeFileAtomically(options.output, text);
}

int main(int argc, char **argv) {
  return runLlvmTool<Options>(argc, argv, "moe-import",
                              "Writes a model's expert blocks as unfused IR\n",
                              run);
}
