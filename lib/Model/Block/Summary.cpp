#include "../Ignored.h"
#include "moe/Model/Block.h"
#include "moe/Model/BlockSummary.h"
#include "moe/Model/FileText.h"

#include <cmath>

namespace moe {

using enum Architecture::Feature;

/// A setting that marks the result of `summarizeStatedBlock`.
static constexpr const char *statedMark = "as_stated";

BlockSummary::Entries BlockSummary::toEntries(int64_t layer) const {
  Entries entries(settings.begin(), settings.end());
  for (const std::string &name : tensors)
    entries.emplace_back(getLayerPrefix(layer) + name, 1);
  return entries;
}

BlockSummary BlockSummary::fromEntries(const Entries &entries, int64_t layer) {
  BlockSummary summary;
  std::string prefix = getLayerPrefix(layer);
  for (const auto &[key, value] : entries)
    if (key.starts_with(prefix))
      summary.tensors.insert(key.substr(prefix.size()));
    else
      summary.settings[key] = value;
  return summary;
}

BlockSummary summarizeBlock(const ExpertBlock &block) {
  const Architecture &architecture = *block.architecture;
  BlockSummary summary{{}, block.tensors};
  auto note = [&](bool applies, const char *key, auto value) {
    if (applies)
      summary.settings[key] = static_cast<float>(value);
  };
  const Router &router = block.router;
  bool routes = bool(router.logits);
  bool isSitu = architecture.activation == Activation::Situ;
  note(routes, "expert_used_count", block.used);
  note(routes, "expert_gating_func", static_cast<int>(router.gating));
  note(routes, "expert_weights_norm", router.normalize);
  note(routes, "expert_weights_scale", router.scale);
  note(routes && !router.idTable, "expert_group_count", router.groups);
  note(router.groups > 1, "expert_group_used_count", router.groupsUsed);
  note(architecture.has(ClampKey), "swiglu_clamp_exp", block.routed.limit);
  note(architecture.has(SharedClampKey) && block.shared.down,
       "swiglu_clamp_shexp", block.shared.limit);
  note(isSitu, "activation.situ_beta", block.situBeta);
  note(isSitu, "activation.situ_linear_beta", block.situLinearBeta);
  note(block.normEpsilon != 0, "attention.layer_norm_rms_epsilon",
       block.normEpsilon);
  return summary;
}

Result<BlockSummary> summarizeBlock(const Model &model, int64_t layer,
                                    bool externalRouting) {
  Result<Architecture> architecture = readArchitecture(model);
  MOE_TRY(architecture);
  Result<ExpertBlock> block =
      readBlock(model, *architecture, layer, externalRouting);
  MOE_TRY(block);
  return summarizeBlock(*block);
}

BlockSummary summarizeStatedBlock(const Model &model, int64_t layer) {
  BlockSummary summary{{{statedMark, 1}}};
  for (const std::string &name : model.listTensors(getLayerPrefix(layer)))
    if (isBlockTensor(Architecture{}, name, /*externalRouting=*/false))
      summary.tensors.insert(name);
  Result<std::string> architecture = model.getString("general.architecture");
  std::string prefix = (architecture ? *architecture : "") + ".";
  for (const std::string &key : model.listKeys(prefix))
    if (matches(blockKeys, key) && !matches(ignoredKeys, key))
      if (auto value = model.getFloat(prefix + key, layer);
          value && !std::isnan(*value))
        summary.settings[key] = static_cast<float>(*value);
  return summary;
}

static Error hasMore(const std::string &name) {
  return makeError("it has the tensor ", printable(name),
                   ", which the artifact would not read");
}

static Status compare(const BlockSummary &compiled, const BlockSummary &given,
                      int64_t layer) {
  for (const std::string &name : given.tensors)
    if (!compiled.tensors.contains(name))
      return hasMore(getLayerPrefix(layer) + name);
  for (const std::string &name : compiled.tensors)
    if (!given.tensors.contains(name))
      return makeError("tensor ", getLayerPrefix(layer), printable(name),
                       " is missing");

  auto find = [](const BlockSummary &summary, const std::string &key) {
    auto found = summary.settings.find(key);
    return found == summary.settings.end() ? std::nullopt
                                           : std::optional(found->second);
  };
  auto show = [](std::optional<float> value) {
    return value ? makeError(*value).message : "absent";
  };
  for (const BlockSummary *side : {&given, &compiled})
    for (const auto &[key, value] : side->settings)
      if (find(given, key) != find(compiled, key))
        return makeError("its ", printable(key), " is ", show(find(given, key)),
                         ", not ", show(find(compiled, key)));
  return {};
}

static bool routesExternally(const BlockSummary &summary) {
  return !summary.settings.contains("expert_used_count");
}

/// Artifacts of moec 0.1 list no tensors, and hold the settings as their model
/// stated them, whether or not its architecture obeyed. Resolves those.
static BlockSummary completeSummary(const CompiledBlock &compiled,
                                    const Model &model,
                                    const BlockSummary &given) {
  BlockSummary summary = given;
  std::erase_if(summary.tensors, [&](const std::string &name) {
    bool isDropped = compiled.isLaterSlice && !name.ends_with("_exps.scale");
    return !isDropped &&
           !compiled.weights.contains(getLayerPrefix(compiled.layer) + name);
  });

  const Architecture &architecture = *findArchitecture(compiled.architecture);
  const auto &stored = compiled.summary.settings;
  for (auto &[key, value] : summary.settings) {
    Result<double> stated =
        model.getFloat(compiled.architecture + "." + key, compiled.layer);
    if (auto found = stored.find(key); found != stored.end()) {
      if (!stated || static_cast<float>(*stated) != found->second)
        value = found->second;
    } else if (!stated) {
      continue;
    } else if (key == "expert_weights_norm") {
      value = architecture.has(Norm);
    } else if (key == "expert_gating_func" && *stated != 0) {
      value = architecture.gating ? static_cast<int>(*architecture.gating) : 0;
    } else if (key == "swiglu_clamp_shexp") {
      value = architecture.has(ClampBeforeSilu)
                  ? given.settings.at("swiglu_clamp_exp")
                  : 0;
    }
  }
  return summary;
}

Status CompiledBlock::checkModel(const Model &model) const {
  if (model.isBare())
    return checkTensorNames(model.listTensors(""));
  // Equal tensors do not make equal blocks: the name implies the activation.
  Result<std::string> name = model.getString("general.architecture");
  if (!name || *name != architecture)
    return makeError("its architecture is ", name ? printable(*name) : "absent",
                     ", not ", printable(architecture));
  if (summary == BlockSummary())
    return {};
  if (summary.settings.contains(statedMark))
    return compare(summary, summarizeStatedBlock(model, layer), layer);

  Result<BlockSummary> given =
      summarizeBlock(model, layer, routesExternally(summary));
  MOE_TRY(given);
  return compare(summary.tensors.empty() ? completeSummary(*this, model, *given)
                                         : summary,
                 *given, layer);
}

Status
CompiledBlock::checkTensorNames(std::span<const std::string> names) const {
  // Without a list, what a graph or a slice leaves out may be meant.
  if (summary.tensors.empty() && (summary.settings.empty() || isLaterSlice))
    return {};
  const Architecture *known = findArchitecture(architecture);
  std::string prefix = getLayerPrefix(layer);
  for (const std::string &name : names) {
    if (!name.starts_with(prefix) || weights.contains(name))
      continue;
    std::string rest = name.substr(prefix.size());
    if (!summary.tensors.contains(rest) &&
        isBlockTensor(known ? *known : Architecture{}, rest,
                      routesExternally(summary)))
      return hasMore(name);
  }
  return {};
}

} // namespace moe
