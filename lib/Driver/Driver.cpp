#include "moe/Driver/Driver.h"

#include "Serialize.h"
#include "moe/Artifact/Ptx.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Emit/KernelCode.h"
#include "moe/Import/Source.h"

using namespace mlir;

namespace moe {

LogicalResult lowerToPlan(ModuleOp module, const CompileOptions &options) {
  const Target &target = *options.target;
  PassManager passes(module.getContext());
  buildFusePipeline(passes, options.fusion);
  if (options.experts)
    passes.addNestedPass<func::FuncOp>(createSliceExpertsPass(
        {options.experts->first, options.experts->second}));
  if (options.activations != "f32")
    passes.addNestedPass<func::FuncOp>(
        createSetActivationsPass({options.activations}));
  passes.addPass(
      createMoeToPlanPass({.target = std::string(target.name),
                           .maxTokens = options.maxTokens,
                           .plainKernels = options.plainKernels,
                           .matvecTokens = options.schedule.matvecTokens,
                           .matvecWarps = options.schedule.matvecWarps,
                           .tileHeight = options.schedule.tileHeight,
                           .batchInvariant = options.schedule.batchInvariant,
                           .tuning = options.tuning}));
  if (target.isGPU())
    passes.addPass(
        createMergeLaunchesPass({.residentThreads = target.matvecThreads()}));
  passes.addPass(plan::createPlanWorkspacePass(
      {.alignment = target.alignment, .limit = options.workspaceLimit}));
  passes.addPass(plan::createVerifyPlanPass({.alignment = target.alignment}));
  return passes.run(module);
}

static std::unique_ptr<Pass> createKernelLowering(const Target &target) {
  switch (target.family) {
  case Target::Family::CPU:
    return createKernToCPUPass();
  case Target::Family::NVVM:
    return createKernToNVVMPass({std::string(target.name)});
  case Target::Family::ROCDL:
    return createKernToROCDLPass({std::string(target.name)});
  }
  llvm_unreachable("unknown family of targets");
}

static FailureOr<KernelCode> emitCode(ModuleOp kernels, const Target &target) {
  OwningOpRef<ModuleOp> lowered = kernels.clone();
  PassManager passes(kernels.getContext());
  passes.addPass(createKernelLowering(target));
  if (failed(passes.run(*lowered)))
    return failure();
  if (target.family == Target::Family::NVVM)
    return emitNvidiaCode(*lowered, target);
  if (target.family == Target::Family::ROCDL)
    return emitAmdCode(*lowered, target);
  return emitCpuCode(*lowered, target);
}

static schema::CodeKind serialize(KernelCode::Kind kind) {
  switch (kind) {
  case KernelCode::Kind::SharedObject:
    return schema::CodeKind::SharedObject;
  case KernelCode::Kind::Cubin:
    return schema::CodeKind::Cubin;
  case KernelCode::Kind::Ptx:
    return schema::CodeKind::Ptx;
  case KernelCode::Kind::CodeObject:
    return schema::CodeKind::CodeObject;
  }
  llvm_unreachable("unknown kind of code");
}

ArtifactWriter::ArtifactWriter(ModuleOp module, const CompileOptions &options)
    : location(module.getLoc()),
      artifact(std::make_unique<schema::ArtifactT>()) {
  artifact->producer = "moec " MOE_VERSION;
  if (auto name = module->getAttrOfType<StringAttr>(kArchitectureAttr))
    artifact->architecture = name.str();
  artifact->max_tokens = options.maxTokens;
}

ArtifactWriter::~ArtifactWriter() = default;

LogicalResult ArtifactWriter::add(ModuleOp plan, const Target &target) {
  auto kernels = plan.lookupSymbol<ModuleOp>(plan::kernelsModuleName);
  FailureOr<KernelCode> code = emitCode(kernels, target);
  if (failed(code))
    return failure();
  schema::ExecutableT &executable = *artifact->executables.emplace_back(
      std::make_unique<schema::ExecutableT>());
  executable.target = target.name;
  executable.features = code->features;
  executable.code_kind = serialize(code->kind);
  executable.code.assign(code->bytes.begin(), code->bytes.end());
  if (!code->ptx.empty())
    if (Status kept = keepPtx(executable, code->ptx); !kept)
      return emitError(location, kept.error().message);
  serializePlan(plan, kernels, target, executable);
  return success();
}

LogicalResult ArtifactWriter::addSettings(ModuleOp module) {
  Result<BlockSummaries> summaries = getSource(module);
  if (!summaries)
    return emitError(location, summaries.error().message);
  for (const auto &layer : artifact->executables.front()->layers)
    for (auto &[key, value] :
         (*summaries)[layer->index].toEntries(layer->index)) {
      schema::SettingT &noted = *artifact->settings.emplace_back(
          std::make_unique<schema::SettingT>());
      noted.layer = layer->index;
      noted.key = key;
      noted.value = value;
    }
  return success();
}

FailureOr<std::vector<uint8_t>> ArtifactWriter::seal() const {
  Result<std::vector<uint8_t>> file = sealArtifact(*artifact);
  if (!file)
    return emitError(location, file.error().message);
  return std::move(*file);
}

FailureOr<std::vector<uint8_t>> emitArtifact(ModuleOp module,
                                             const CompileOptions &options) {
  ArtifactWriter writer(module, options);
  if (failed(writer.add(module, *options.target)))
    return failure();
  return writer.seal();
}

} // namespace moe
