#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"

#include <nlohmann/json.hpp>

using namespace mlir;
using Json = nlohmann::json;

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

static Json listEdges(ProgramOp program) {
  Json edges = Json::array();
  for (OutputOp output : program.getOps<OutputOp>()) {
    DenseSet<Value> kept = findKeptInputs(program, output);
    // A later chunk reads its inputs after an earlier one has written.
    bool isChunked = program->hasAttr(chunkedAttrName);
    for (InputOp input : program.getOps<InputOp>())
      if (kept.contains(input) || (isChunked && !input->use_empty()))
        edges.push_back({{"keep", input.getName().str()},
                         {"until", output.getName().str()}});
  }
  return edges;
}

void exportLifetimes(ModuleOp module, raw_ostream &stream) {
  llvm::StringMap<Json> edges;
  for (ProgramOp program : module.getOps<ProgramOp>())
    edges[program.getSymName()] = listEdges(program);
  Json layers = Json::array();
  for (LayerOp layer : module.getOps<LayerOp>())
    layers.push_back(
        {{"layer", layer.getIndex()}, {"edges", edges[layer.getProgram()]}});
  stream << layers.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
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
