// Writes the graph that llama.cpp builds for a model as `moe` IR.

#include "Llama.h"
#include "LlvmTool.h"
#include "mlir/IR/Verifier.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Import/Source.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"
#include "llvm/Support/CommandLine.h"

using namespace moe;
namespace cl = llvm::cl;

namespace {
constexpr uint32_t maxTokens = 16384;

struct Options {
  cl::OptionCategory category{"moe-capture options"};
  cl::opt<std::string> model{cl::Positional, cl::Required,
                             cl::desc("model.gguf"), cl::cat(category)};
  cl::opt<std::string> output{"o", cl::desc("Where to write the IR"),
                              cl::value_desc("file"), cl::init("-"),
                              cl::cat(category)};
  cl::opt<uint32_t> tokens{
      "tokens", cl::desc("The batch that llama.cpp builds for (default: 8)"),
      cl::value_desc("T"), cl::init(8), cl::cat(category)};
  cl::opt<bool> blocks{
      "blocks", cl::desc("Write only the expert blocks, ready for moe-compile"),
      cl::cat(category)};
};
} // namespace

static void noteSource(mlir::ModuleOp module, const Model &model) {
  BlockSummaries summaries;
  for (mlir::Operation &function : *module.getBody()) {
    int64_t layer =
        function.getAttrOfType<mlir::IntegerAttr>(kLayerAttr).getInt();
    Result<BlockSummary> resolved =
        summarizeBlock(model, layer, /*externalRouting=*/false);
    summaries[layer] =
        resolved ? *resolved : summarizeStatedBlock(model, layer);
  }
  setSource(module, summaries);
}

static Status run(const Options &options) {
  uint32_t tokens = options.tokens;
  if (tokens < 1 || tokens > maxTokens)
    return makeError("--tokens is ", tokens, "; expected 1 to ", maxTokens);
  MOE_TRY(claimOutput(options.output));
  auto model = Model::open(options.model);
  MOE_TRY(model);
  auto architecture = (*model)->getString("general.architecture");
  MOE_TRY(architecture);
  auto graphs = captureGraphs(**model, {tokens, tokens + 1});
  MOE_TRY(graphs);

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = convertGgmlGraph(context, graphs->front(), graphs->back());
  module.get()->setAttr(kArchitectureAttr,
                        mlir::StringAttr::get(&context, *architecture));
  if (options.blocks) {
    MOE_TRY(cutOutBlocks(*module));
    noteSource(*module, **model);
  }
  if (mlir::failed(mlir::verify(*module)))
    return makeError("the graph of '", options.model, "' is not valid IR");

  std::string text;
  llvm::raw_string_ostream stream(text);
  module->print(stream);
  return writeFileAtomically(options.output, text);
}

int main(int argc, char **argv) {
  return runLlvmTool<Options>(argc, argv, "moe-capture",
                              "Writes the graph that llama.cpp builds as IR\n",
                              run);
}
