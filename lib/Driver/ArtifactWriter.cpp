#include "moe/Driver/ArtifactWriter.h"

#include "Serialize.h"
#include "moe/Artifact/Ptx.h"
#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Import/Source.h"
#include "moe/Support/BuildName.h"

using namespace mlir;

namespace moe {

static schema::CodeKind serialize(plan::CodeKind kind) {
  switch (kind) {
  case plan::CodeKind::SharedObject:
    return schema::CodeKind::SharedObject;
  case plan::CodeKind::Cubin:
    return schema::CodeKind::Cubin;
  case plan::CodeKind::Ptx:
    return schema::CodeKind::Ptx;
  case plan::CodeKind::CodeObject:
    return schema::CodeKind::CodeObject;
  case plan::CodeKind::Spirv:
    return schema::CodeKind::Spirv;
  }
  llvm_unreachable("unknown kind of code");
}

ArtifactWriter::ArtifactWriter(ModuleOp module)
    : location(module.getLoc()),
      artifact(std::make_unique<schema::ArtifactT>()) {
  artifact->producer = getBuildName();
  if (auto name = module->getAttrOfType<StringAttr>(kArchitectureAttr))
    artifact->architecture = name.str();
}

ArtifactWriter::~ArtifactWriter() = default;

static LogicalResult fill(schema::ExecutableT &executable, ModuleOp plan) {
  const Target &target = *lookUpTarget(plan);
  plan::CodeOp code = *plan.getOps<plan::CodeOp>().begin();
  executable.target = target.name;
  for (StringRef feature : code.getFeatures().getAsValueRange<StringAttr>())
    executable.features.emplace_back(feature);
  executable.code_kind = serialize(code.getKind());
  executable.code.assign(code.getBytes().begin(), code.getBytes().end());
  if (!code.getPtx().empty())
    if (Status kept = keepPtx(executable, code.getPtx()); !kept)
      return emitError(plan.getLoc(), kept.error().message);
  serializePlan(plan, target, executable);
  auto host = plan.lookupSymbol<ModuleOp>(plan::hostModuleName);
  if (!host)
    return success();
  executable.host = std::make_unique<schema::ExecutableT>();
  return fill(*executable.host, host);
}

LogicalResult ArtifactWriter::add(ModuleOp plan) {
  std::optional<int64_t> maxTokens = getMaxTokens(plan);
  if (!maxTokens)
    return emitError(location) << "the plan has no " << kMaxTokensAttr;
  artifact->max_tokens = *maxTokens;
  return fill(*artifact->executables.emplace_back(
                  std::make_unique<schema::ExecutableT>()),
              plan);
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

} // namespace moe
