// moe-compile's command line.

#ifndef MOE_TOOLS_MOE_COMPILE_OPTIONS_H
#define MOE_TOOLS_MOE_COMPILE_OPTIONS_H

#include "LlvmTool.h"
#include "Plugins.h"
#include "moe/Driver/Pipelines.h"
#include "moe/Import/ImportFlags.h"
#include "moe/Target/Target.h"

namespace moe {

namespace cl = llvm::cl;

enum class Product : uint8_t { Artifact, Fused, Scheduled, Plan, Lifetimes };
/// The stage that it is made from.
Stage getStage(Product product);

enum class Fusion : uint8_t {
  All,
  Route,
  Matmul,
  Epilogue,
  Shared,
  Combine,
  Addends
};

using Targets = llvm::SmallVector<const Target *>;

struct Options {
  /// What can be refused before the model is read.
  Status check() const;
  /// Refuses a flag for a step that the module has already had.
  Result<CompileOptions> getFor(mlir::ModuleOp module);
  Result<Targets> chooseTargets(mlir::ModuleOp module) const;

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
      cl::desc("Such as cpu, sm_86 or gfx1100 (default: that of the IR, else "
               "this machine's GPU, "
               "else its CPU)"),
      cl::cat(category)};
  cl::opt<int64_t> maxTokens{
      "max-tokens", cl::value_desc("N"), cl::init(2048),
      cl::desc("The longest batch (default: that of the IR, else 2048)"),
      cl::cat(category)};
  ImportFlags import{category};
  cl::opt<std::string> experts{
      "experts", cl::value_desc("LO:HI"),
      cl::desc("Compile only the experts from LO up to HI"), cl::cat(category)};
  cl::opt<bool> offload{
      "offload",
      cl::desc("Leave the routed experts in host memory, with no packed copy"),
      cl::cat(category)};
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
          clEnumValN(Product::Fused, "fused", "The fused graph, as IR"),
          clEnumValN(Product::Scheduled, "scheduled",
                     "That with its target, layouts, schedules and encodings"),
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
  cl::opt<std::string> gemm{
      "gemm", cl::value_desc("integers|floats|fp8"),
      cl::desc("What the GPU's GEMM multiplies, where it can (default: what is "
               "faster on the target)"),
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

} // namespace moe

#endif // MOE_TOOLS_MOE_COMPILE_OPTIONS_H
