// Compiles a model's expert blocks into an artifact.

#include "LlvmTool.h"
#include "Plugins.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Driver/Driver.h"
#include "moe/Driver/Progress.h"
#include "moe/Import/ImportFlags.h"
#include "moe/InitAll.h"
#include "moe/Runtime/GpuTarget.h"
#include "moe/Support/FileRoles.h"
#include "moe/Support/OutputFiles.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"

using namespace moe;
namespace cl = llvm::cl;

namespace {
enum class Product : uint8_t { Artifact, Plan, Lifetimes };
enum class Fusion : uint8_t {
  All,
  Route,
  Matmul,
  Epilogue,
  Shared,
  Combine,
  Addends
};

struct Options {
  cl::OptionCategory category{"moe-compile options"};
  cl::opt<std::string> model{cl::Positional, cl::Required, cl::desc("MODEL"),
                             cl::cat(category)};
  cl::opt<std::string> output{
      "o", cl::init("-"), cl::value_desc("file"),
      cl::desc(
          "Where to write the result (default, for text: standard output)"),
      cl::cat(category)};
  cl::opt<std::string> target{
      "target", cl::value_desc("name,..."),
      cl::desc("Such as cpu, sm_86 or gfx1100 (default: this machine's GPU, "
               "else its CPU)"),
      cl::cat(category)};
  cl::opt<int64_t> maxTokens{"max-tokens", cl::value_desc("N"), cl::init(2048),
                             cl::desc("The longest batch (default: 2048)"),
                             cl::cat(category)};
  ImportFlags import{category};
  cl::opt<std::string> experts{
      "experts", cl::value_desc("LO:HI"),
      cl::desc("Compile only the experts from LO up to HI"), cl::cat(category)};
  cl::opt<std::string> activations{
      "activations", cl::value_desc("type"), cl::init("f32"),
      cl::desc("The type of x and y: f32 (default), f16 or bf16"),
      cl::cat(category)};
  ByteSizeOption workspaceLimit{
      "workspace-limit", cl::value_desc("SIZE"), cl::init(INT64_MAX),
      cl::desc("Run long batches in chunks, so that the workspace fits"),
      cl::cat(category)};
  cl::bits<Fusion> noFuse{
      "no-fuse", cl::CommaSeparated, cl::desc("Switch fusions off"),
      cl::values(
          clEnumValN(Fusion::All, "all", "Every fusion"),
          clEnumValN(Fusion::Route, "route", "The router"),
          clEnumValN(Fusion::Matmul, "matmul", "Sorted, grouped matmuls"),
          clEnumValN(Fusion::Epilogue, "epilogue", "Their epilogues"),
          clEnumValN(Fusion::Shared, "shared", "The shared expert"),
          clEnumValN(Fusion::Combine, "combine", "The weighted reduction"),
          clEnumValN(Fusion::Addends, "addends", "Additions after it")),
      cl::cat(category)};
  cl::opt<bool> reassociate{
      "reassociate",
      cl::desc("Also fuse sums in another order, which changes their rounding"),
      cl::cat(category)};
  cl::opt<bool> remarks{"remarks", cl::desc("Say why something did not fuse"),
                        cl::cat(category)};
  PluginFlags plugins{category};
  cl::opt<Product> emit{
      "emit", cl::desc("What to write"),
      cl::values(
          clEnumValN(Product::Artifact, "artifact", "A .moe file"),
          clEnumValN(Product::Plan, "plan", "The plan and kernels, as IR"),
          clEnumValN(Product::Lifetimes, "lifetimes",
                     "What a host allocator must keep alive, as JSON")),
      cl::cat(category)};
  cl::opt<std::string> tuning{"tuning", cl::value_desc("file"),
                              cl::desc("A table of schedules from moe-tune"),
                              cl::cat(category)};
  cl::opt<bool> batchInvariant{
      "batch-invariant",
      cl::desc("Give a token the same bits whatever else is in the batch"),
      cl::cat(category)};
  cl::opt<int64_t> matvecTokens{
      "matvec-tokens", cl::Hidden, cl::value_desc("N"),
      cl::desc("The longest batch that takes the GPU's matvec"),
      cl::cat(category)};
  cl::opt<int64_t> matvecWarps{
      "matvec-warps", cl::Hidden, cl::value_desc("N"),
      cl::desc("The number of warps that the GPU's matvec aims for"),
      cl::cat(category)};
  cl::opt<int64_t> tileHeight{
      "tile-height", cl::Hidden, cl::value_desc("N"),
      cl::desc("The most rows in a tile of the GPU's GEMM"), cl::cat(category)};
  cl::opt<bool> plainKernels{
      "plain-kernels", cl::Hidden,
      cl::desc("For tests: use none of the target's schedules"),
      cl::cat(category)};
};
} // namespace

using Targets = llvm::SmallVector<const Target *>;

static const Target *detectTarget() {
  if (Result<std::string> gpu = detectGpuTarget()) {
    Result<const Target *> target = findTargetForGpu(*gpu);
    if (target)
      return *target;
    llvm::errs() << "moe-compile: warning: " << target.error().message
                 << "; compiling for the CPU\n";
  }
  return *findTarget("cpu");
}

static Result<Targets> chooseTargets(const Options &options) {
  if (!options.target.getNumOccurrences())
    return Targets{detectTarget()};
  Targets targets;
  for (llvm::StringRef name : llvm::split(options.target, ',')) {
    Result<const Target *> target = findTarget(name);
    MOE_TRY(target);
    if (!llvm::is_contained(targets, *target))
      targets.push_back(*target);
  }
  if (targets.empty())
    return findTarget("").error();
  if (targets.size() > 1 && options.emit != Product::Artifact)
    return makeError("only an artifact holds several targets; give --emit one");
  return targets;
}

static Result<std::pair<int64_t, int64_t>> parseExperts(llvm::StringRef text) {
  auto [low, high] = text.split(':');
  std::pair<int64_t, int64_t> range;
  if (low.getAsInteger(10, range.first) ||
      high.getAsInteger(10, range.second) || range.first < 0 ||
      range.first >= range.second)
    return makeError("--experts must be LO:HI with 0 <= LO < HI, but is '",
                     text.str(), "'");
  return range;
}

static Result<CompileOptions> getCompileOptions(Options &options) {
  if (options.maxTokens < 1 || options.maxTokens > INT32_MAX)
    return makeError("--max-tokens must be from 1 to ", INT32_MAX, ", but is ",
                     options.maxTokens.getValue());
  if (options.tuning.getNumOccurrences() && options.tuning.empty())
    return makeError("--tuning must name a file");
  if (!llvm::is_contained({"f32", "f16", "bf16"},
                          options.activations.getValue()))
    return makeError("--activations must be f32, f16 or bf16, but is '",
                     options.activations.getValue(), "'");
  std::optional<std::pair<int64_t, int64_t>> experts;
  if (options.experts.getNumOccurrences()) {
    auto range = parseExperts(options.experts);
    MOE_TRY(range);
    experts = *range;
  }
  auto isOn = [&](Fusion fusion) {
    return !options.noFuse.isSet(Fusion::All) && !options.noFuse.isSet(fusion);
  };
  return CompileOptions{.maxTokens = options.maxTokens,
                        .workspaceLimit = options.workspaceLimit,
                        .fusion = {.route = isOn(Fusion::Route),
                                   .matmul = isOn(Fusion::Matmul),
                                   .epilogue = isOn(Fusion::Epilogue),
                                   .shared = isOn(Fusion::Shared),
                                   .combine = isOn(Fusion::Combine),
                                   .addends = isOn(Fusion::Addends),
                                   .reassociate = options.reassociate,
                                   .remarks = options.remarks},
                        .experts = experts,
                        .activations = options.activations,
                        .plainKernels = options.plainKernels,
                        .schedule = {options.matvecTokens, options.matvecWarps,
                                     options.tileHeight,
                                     options.batchInvariant},
                        .tuning = options.tuning};
}

static void printDiagnostic(mlir::Diagnostic &diagnostic) {
  showProgress("");
  static constexpr std::array severities{"note", "warning", "error", "remark"};
  mlir::LocationAttr location = diagnostic.getLocation();
  llvm::errs() << "moe-compile: "
               << severities[static_cast<size_t>(diagnostic.getSeverity())]
               << ": ";
  if (auto line = location.findInstanceOf<mlir::FileLineColLoc>();
      line && line.getLine() > 0)
    llvm::errs() << line.getFilename().getValue() << ':' << line.getLine()
                 << ':' << line.getColumn() << ": ";
  llvm::errs() << diagnostic << '\n';
  for (mlir::Diagnostic &note : diagnostic.getNotes())
    printDiagnostic(note);
}

static mlir::LogicalResult addTarget(ArtifactWriter &writer,
                                     mlir::ModuleOp module,
                                     const CompileOptions &options) {
  llvm::StringRef name = options.target->name;
  mlir::OwningOpRef<mlir::ModuleOp> plan = module.clone();
  showProgress("[2/3] Fusing and planning for " + name);
  if (failed(lowerToPlan(*plan, options)))
    return mlir::failure();
  showProgress("[3/3] Generating machine code for " + name);
  return writer.add(*plan, *options.target);
}

static Result<std::string> makeArtifact(mlir::ModuleOp module,
                                        CompileOptions options,
                                        const Targets &targets) {
  ArtifactWriter writer(module, options);
  for (const Target *target : targets) {
    options.target = target;
    if (failed(addTarget(writer, module, options)))
      return targets.size() == 1
                 ? Error{}
                 : makeError("cannot compile for ", target->name);
    // Fusion is the same for every target.
    options.fusion.remarks = false;
  }
  if (failed(writer.addSettings(module)))
    return Error{};
  auto file = writer.seal();
  if (failed(file))
    return Error{};
  return std::string(file->begin(), file->end());
}

static Result<std::string> makeText(mlir::ModuleOp module, Product product,
                                    CompileOptions options,
                                    const Target &target) {
  options.target = &target;
  showProgress("[2/3] Fusing and planning");
  if (failed(lowerToPlan(module, options)))
    return Error{};
  std::string text;
  llvm::raw_string_ostream stream(text);
  if (product == Product::Plan)
    module.print(stream);
  else
    plan::exportLifetimes(module, stream);
  return text;
}

/// An error without a message is one that a diagnostic has already reported.
static Status run(Options &options) {
  Result<CompileOptions> compileOptions = getCompileOptions(options);
  MOE_TRY(compileOptions);
  Result<Targets> targets = chooseTargets(options);
  MOE_TRY(targets);
  if (options.emit == Product::Artifact && !options.output.getNumOccurrences())
    return makeError("an artifact needs a file; give -o FILE");
  MOE_TRY(claimOutput(options.output));
  MOE_TRY(claimInput(options.model));
  MOE_TRY(claimInput(options.tuning));

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  showProgress("[1/3] Reading the model");
  auto module = loadModule(context, options.model, options.import.get());
  MOE_TRY(module);
  mlir::ScopedDiagnosticHandler handler(&context, printDiagnostic);
  MOE_TRY(options.plugins.runBeforeFusion(**module));
  Result<std::string> contents =
      options.emit == Product::Artifact
          ? makeArtifact(**module, *compileOptions, *targets)
          : makeText(**module, options.emit, *compileOptions,
                     *targets->front());
  showProgress("");
  MOE_TRY(contents);
  return writeFileAtomically(options.output, *contents);
}

int main(int argc, char **argv) {
  registerAllPasses();
  return runLlvmTool<Options>(
      argc, argv, "moe-compile",
      "Compiles a model's expert blocks into an artifact\n", run);
}
