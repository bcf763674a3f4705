// Searches schedules for a model's layers on this machine's GPU.

#include "LayerMeasurer.h"
#include "LlvmTool.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Import/Import.h"
#include "moe/Runtime/GpuTarget.h"
#include "moe/Schedule/TuningKey.h"
#include "moe/Support/OutputFiles.h"
#include "moe/Support/Progress.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/MemoryBuffer.h"

#include <set>

using namespace moe;
using namespace moe::tuning;
namespace cl = llvm::cl;

namespace {
struct Options {
  cl::OptionCategory category{"moe-tune options"};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::desc("MODEL"),
                             cl::cat(category)};
  cl::opt<std::string> output{"o", cl::Required, cl::value_desc("file"),
                              cl::desc("The table to write, or to add to"),
                              cl::cat(category)};
  cl::opt<int64_t> maxTokens{"max-tokens", cl::value_desc("N"), cl::init(2048),
                             cl::desc("The longest batch (default: 2048)"),
                             cl::cat(category)};
  cl::list<int64_t> tokens{
      "tokens", cl::CommaSeparated, cl::value_desc("T,..."),
      cl::desc("The token counts to time (default: from 1 to the longest)"),
      cl::cat(category)};
  cl::opt<std::string> target{
      "target", cl::Hidden, cl::value_desc("name"),
      cl::desc("For tests: measure this target, and not the GPU's"),
      cl::cat(category)};
};
} // namespace

static Result<std::vector<uint32_t>> chooseTokens(const Options &options) {
  int64_t limit = options.maxTokens;
  if (limit < 1 || limit > INT32_MAX)
    return makeError("--max-tokens must be from 1 to ", INT32_MAX, ", but is ",
                     limit);
  std::set<uint32_t> counts;
  for (int64_t count : options.tokens) {
    if (count < 1 || count > limit)
      return makeError("--tokens must be from 1 to --max-tokens (", limit,
                       "), but has ", count);
    counts.insert(count);
  }
  if (counts.empty())
    for (int64_t count : {1, 2, 4, 8, 16, 64, 512, 2048, 8192})
      counts.insert(std::min(count, limit));
  return std::vector(counts.begin(), counts.end());
}

static Result<const Target *> chooseTarget(const Options &options) {
  if (options.target.getNumOccurrences())
    return findTarget(options.target.getValue());
  Result<std::string> gpu = detectGpuTarget();
  if (!gpu)
    return makeError("tuning needs a GPU, and the cpu target needs no table: ",
                     gpu.error().message);
  return findTargetForGpu(*gpu);
}

/// The first layer with each key.
static Result<std::map<TuningKey, int64_t>>
findDistinctLayers(const std::string &model, const Target &target) {
  if (isIrFile(model))
    return makeError("tuning needs weights; give the model, and not its IR");
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = loadModule(context, model);
  MOE_TRY(module);
  mlir::PassManager passes(&context);
  buildFusePipeline(passes, {});
  if (failed(passes.run(**module)))
    return makeError("cannot fuse the layers of ", model);
  std::map<TuningKey, int64_t> layers;
  for (auto function : (*module)->getOps<mlir::func::FuncOp>())
    if (std::optional<TuningKey> key = findTuningKey(function, target))
      layers.try_emplace(
          *key,
          function->getAttrOfType<mlir::IntegerAttr>(kLayerAttr).getInt());
  if (layers.empty())
    return makeError(model, " has no grouped matmul to tune");
  return layers;
}

static Result<TuningTable> readIfPresent(const std::string &path) {
  if (path == "-" || !llvm::sys::fs::is_regular_file(path))
    return TuningTable{};
  // `readTuningTable` would claim it as an input, which may not be replaced.
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return makeError("cannot open '", path, "': ", file.getError().message());
  return parseTuningTable((*file)->getBuffer(), path);
}

static void report(const Outcome &outcome) {
  showProgress("");
  for (const Schedule &schedule : outcome.wrong)
    llvm::errs()
        << "moe-tune: warning: " << toString(schedule)
        << " changes the result, and is left out; please report this\n";
  llvm::errs() << "  tokens  default us    tuned us\n";
  for (const Timing &timing : outcome.timings)
    llvm::errs() << llvm::format("%8u%12.1f%12.1f\n", timing.tokens,
                                 timing.defaultMicroseconds,
                                 timing.tunedMicroseconds);
  llvm::errs() << "  chose " << toString(outcome.schedule) << '\n';
}

static Status run(const Options &options) {
  Result<std::vector<uint32_t>> tokens = chooseTokens(options);
  MOE_TRY(tokens);
  // A bad output should not cost a whole search.
  MOE_TRY(readIfPresent(options.output));
  MOE_TRY(OutputFiles().add(options.output, ""));
  Result<const Target *> target = chooseTarget(options);
  MOE_TRY(target);
  auto layers = findDistinctLayers(options.model, **target);
  MOE_TRY(layers);

  TuningTable table;
  for (const auto &[key, layer] : *layers) {
    llvm::errs() << "layer " << layer << ": " << toString(key) << '\n';
    LayerMeasurer measurer(options.model, layer,
                           {.target = std::string((*target)->name),
                            .schedules = {.maxTokens = options.maxTokens}});
    Result<Outcome> outcome = search(measurer, *tokens);
    MOE_TRY(outcome);
    report(*outcome);
    table[key] = outcome->schedule;
  }
  // It is read again, since another run may have added to it meanwhile.
  Result<TuningTable> earlier = readIfPresent(options.output);
  MOE_TRY(earlier);
  table.merge(*earlier);
  return writeFileAtomically(options.output, printTuningTable(table));
}

int main(int argc, char **argv) {
  return runLlvmTool<Options>(
      argc, argv, "moe-tune",
      "Searches schedules on this machine's GPU, for moe-compile --tuning\n",
      run);
}
