#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"

#include "llvm/Support/JSON.h"

using namespace mlir;

namespace moe::plan {

#define GEN_PASS_DEF_EXPORTLIFETIMESPASS
#include "moe/Dialect/Plan/Passes.h.inc"

/// The inputs that some variant still needs when it starts to write `output`.
static DenseSet<Value> findKeptInputs(ProgramOp program, OutputOp output) {
  DenseSet<Value> kept;
  for (VariantOp variant : program.getOps<VariantOp>()) {
    bool hasStarted = false;
    for (LaunchOp launch : variant.getOps<LaunchOp>()) {
      hasStarted |=
          llvm::is_contained(launch.getArguments(), output.getMemory());
      if (hasStarted)
        kept.insert_range(launch->getOperands());
    }
  }
  return kept;
}

static llvm::json::Array listEdges(ProgramOp program) {
  llvm::json::Array edges;
  for (OutputOp output : program.getOps<OutputOp>()) {
    DenseSet<Value> kept = findKeptInputs(program, output);
    // A later chunk reads its inputs after an earlier one has written.
    bool isChunked = program->hasAttr(chunkedAttrName);
    for (InputOp input : program.getOps<InputOp>())
      if (kept.contains(input) || (isChunked && !input->use_empty()))
        edges.push_back(llvm::json::Object{{"keep", input.getName()},
                                           {"until", output.getName()}});
  }
  return edges;
}

void exportLifetimes(ModuleOp module, raw_ostream &stream) {
  llvm::StringMap<llvm::json::Array> edges;
  for (ProgramOp program : module.getOps<ProgramOp>())
    edges[program.getSymName()] = listEdges(program);
  llvm::json::Array layers;
  for (LayerOp layer : module.getOps<LayerOp>())
    layers.push_back(llvm::json::Object{
        {"layer", layer.getIndex()},
        {"edges", llvm::json::Array(edges[layer.getProgram()])}});
  llvm::json::OStream(stream, /*IndentSize=*/2).value(std::move(layers));
  stream << '\n';
}

namespace {

class ExportLifetimes : public impl::ExportLifetimesPassBase<ExportLifetimes> {
  void runOnOperation() override {
    exportLifetimes(getOperation(), llvm::outs());
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace moe::plan
