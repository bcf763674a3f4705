// Runs any pass or pipeline on an IR file.

#include "LlvmTool.h"
#include "Plugins.h"
#include "moe/InitAll.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"

#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace moe;
using llvm::MemoryBuffer;
namespace cl = llvm::cl;
namespace fs = llvm::sys::fs;

static Result<std::unique_ptr<MemoryBuffer>> readIr(const std::string &path) {
  Error isModel = makeError("'", path, "' is a model, not IR; make IR of it ",
                            "with moe-import");
  if (fs::exists(path + "/config.json") || path.ends_with(".ggml.json") ||
      path.ends_with(".safetensors"))
    return isModel;
  // A model may be larger than memory, so its start is looked at first.
  if (fs::is_regular_file(path))
    if (auto start = MemoryBuffer::getFileSlice(path, 4, 0);
        start && (*start)->getBuffer() == "GGUF")
      return isModel;
  Error error;
  if (auto input = mlir::openInputFile(path, &error.message))
    return input;
  return error;
}

static Status run(const std::string &inputPath, const std::string &outputPath,
                  mlir::DialectRegistry &registry) {
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  MOE_TRY(claimOutput(outputPath));
  // IR may be rewritten in place.
  std::string source = inputPath == "-" ? "/dev/stdin" : inputPath;
  if (outputPath == "-" || !fs::equivalent(source, outputPath))
    MOE_TRY(claimInput(source));
  bool needsInput = !config.shouldShowDialects() && !config.shouldListPasses();
  auto input = needsInput ? readIr(inputPath) : MemoryBuffer::getMemBuffer("");
  MOE_TRY(input);

  // Standard output is not held back: with --split-input-file it gets the parts
  // that succeed, in order with what passes print.
  std::string text;
  llvm::raw_string_ostream held(text);
  llvm::raw_ostream *stream = &held;
  if (outputPath == "-")
    stream = &llvm::outs();
  if (failed(MlirOptMain(*stream, std::move(*input), registry, config)))
    return Error{};
  return stream == &held && needsInput ? writeFileAtomically(outputPath, text)
                                       : Status();
}

template <typename Option>
static Option &getMlirOption(llvm::StringRef name) {
  return *static_cast<Option *>(cl::getRegisteredOptions()[name]);
}

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registerAllDialects(registry);
  registerAllPasses();
  // MLIR would load plug-ins too late to give their passes flags, and would go
  // on without one that fails.
  Status loaded =
      loadPassPlugins(peekOption({argv, argv + argc}, "load-pass-plugin"));
  if (!loaded) {
    llvm::errs() << "moe-opt: error: " << loaded.error().message << '\n';
    return 1;
  }
  std::string overview =
      registerCLIOptions("Runs moec's passes on an IR file\n", registry);
  cl::opt<std::string> input(cl::Positional, cl::desc("FILE"), cl::init("-"));
  cl::opt<std::string> output("o", cl::desc("Where to write the IR"),
                              cl::value_desc("file"), cl::init("-"));
  // Only the main thread's stack overflows with a message.
  getMlirOption<cl::opt<bool>>("mlir-disable-threading") = true;
  getMlirOption<cl::list<std::string>>("load-pass-plugin")
      .setCallback([](const std::string &) {});
  return runLlvmTool(argc, argv, "moe-opt", overview,
                     [&] { return run(input, output, registry); });
}
