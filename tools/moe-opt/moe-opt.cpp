// Runs any pass or pipeline on an IR file.

#include "moe/InitAll.h"
#include "moe/Support/Nesting.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

static int fail(const Twine &message) {
  llvm::errs() << "moe-opt: error: " << message << '\n';
  return 1;
}

int main(int argc, char **argv) {
  DialectRegistry registry;
  moe::registerAllDialects(registry);
  moe::registerAllPasses();
  auto [inputPath, outputPath] = registerAndParseCLIOptions(
      argc, argv, "Runs moec's passes on an IR file\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(
        MlirOptMain(argc, argv, inputPath, outputPath, registry));

  // The input is read here, so that it is checked before it is parsed.
  llvm::InitLLVM init(argc, argv);
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> input = openInputFile(inputPath, &error);
  if (!input)
    return fail(error);
  if (!isBytecode(*input))
    if (moe::Status shallow = moe::checkIrNesting(input->getBuffer()); !shallow)
      return fail("'" + inputPath + "' " + shallow.error().message);
  auto output = openOutputFile(outputPath, &error);
  if (!output)
    return fail(error);
  if (failed(MlirOptMain(output->os(), std::move(input), registry, config)))
    return 1;
  output->keep();
  return 0;
}
