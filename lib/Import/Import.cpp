#include "moe/Import/Import.h"

#include "GraphBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "moe/Import/GgmlGraph.h"
#include "moe/Import/Source.h"
#include "moe/Support/Layers.h"
#include "moe/Support/MappedFile.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace moe {

using Module = OwningOpRef<ModuleOp>;

static Error noSuchLayer(const std::string &path, int64_t layer,
                         ArrayRef<int64_t> layers) {
  return makeError("'", path, "' has no MoE layer ", layer,
                   "; its MoE layers are ", formatLayers(layers));
}

Result<Module> importModel(MLIRContext &context, const Model &model,
                           const ImportOptions &options) {
  context.loadDialect<MoeDialect, func::FuncDialect>();
  Result<Architecture> architecture = readArchitecture(model);
  MOE_TRY(architecture);
  Result<std::vector<int64_t>> layers = findExpertLayers(model, *architecture);
  MOE_TRY(layers);
  if (options.layer && !llvm::is_contained(*layers, *options.layer))
    return noSuchLayer(model.getPath(), *options.layer, *layers);
  if (options.layer)
    *layers = {*options.layer};

  Module module = ModuleOp::create(UnknownLoc::get(&context));
  module.get()->setAttr(kArchitectureAttr,
                        StringAttr::get(&context, architecture->name));
  BlockSummaries summaries;
  for (int64_t layer : *layers) {
    Result<ExpertBlock> block =
        readBlock(model, *architecture, layer, options.externalRouting);
    MOE_TRY(block);
    emitBlock(*module, *block, options.externalRouting);
    summaries[layer] = summarizeBlock(*block);
  }
  setSource(*module, summaries);
  if (failed(verify(*module)))
    return makeError("'", model.getPath(), "' gives an invalid graph");
  return module;
}

static bool takesRouting(func::FuncOp function) {
  return llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned i) {
    return getArgumentName(function, i) == "ids";
  });
}

/// IR is already imported, so the options can only choose among its functions.
static Status applyOptions(ModuleOp module, const std::string &path,
                           const ImportOptions &options) {
  SmallVector<func::FuncOp> functions(module.getOps<func::FuncOp>());
  bool isPlan = llvm::any_of(module.getOps(), [](Operation &op) {
    return op.getName().getDialectNamespace() == "plan";
  });
  if (isPlan && options.allowsPlans)
    return options.layer || options.externalRouting
               ? makeError("'", path,
                           "' is already a plan, so it is too late for --layer "
                           "and --routing; leave them out")
               : Status();
  if (functions.empty())
    return makeError("'", path, "' holds no function");
  std::vector<int64_t> layers;
  for (auto [index, function] : llvm::enumerate(functions)) {
    auto attribute = function->getAttrOfType<IntegerAttr>(kLayerAttr);
    layers.push_back(attribute ? attribute.getInt()
                               : static_cast<int64_t>(index));
    if (options.layer && layers.back() != *options.layer) {
      function.erase();
      continue;
    }
    function->setAttr(kLayerAttr,
                      Builder(module).getI64IntegerAttr(layers.back()));
    if (options.externalRouting && !takesRouting(function))
      return makeError("'", path,
                       "' has no argument named \"ids\"; import the ",
                       "model again with --routing external");
  }
  llvm::sort(layers);
  if (auto twice = std::ranges::adjacent_find(layers); twice != layers.end())
    return makeError("'", path, "' has two functions for layer ", *twice);
  if (options.layer && !llvm::is_contained(layers, *options.layer))
    return noSuchLayer(path, *options.layer, layers);
  return {};
}

static Result<Module> parseModule(MLIRContext &context, const std::string &path,
                                  const ImportOptions &options) {
  context.loadDialect<MoeDialect, func::FuncDialect>();
  Result<MappedFile> file = MappedFile::open(path);
  MOE_TRY(file);
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(file->text(), path), SMLoc());

  std::string diagnostics;
  llvm::raw_string_ostream stream(diagnostics);
  SourceMgrDiagnosticHandler handler(sources, &context, stream);
  Module module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return makeError("'", path, "' is not valid IR:\n",
                     StringRef(diagnostics).rtrim().str());
  MOE_TRY(applyOptions(*module, path, options));
  return module;
}

static bool isGraphFile(StringRef path) { return path.ends_with(".ggml.json"); }

bool isIrFile(StringRef path) {
  return path.ends_with(".mlir") || isGraphFile(path);
}

Result<Module> loadModule(MLIRContext &context, const std::string &path,
                          const ImportOptions &options) {
  if (isGraphFile(path)) {
    Result<Module> module = readGgmlGraph(context, path);
    MOE_TRY(module);
    if (options.blocks)
      MOE_TRY(cutOutBlocks(**module));
    MOE_TRY(applyOptions(**module, path, options));
    return module;
  }
  if (options.blocks)
    return makeError("--blocks is for a .ggml.json file, which '", path,
                     "' is not");
  if (isIrFile(path))
    return parseModule(context, path, options);
  Result<std::unique_ptr<Model>> model = Model::open(path);
  MOE_TRY(model);
  return importModel(context, **model, options);
}

} // namespace moe
