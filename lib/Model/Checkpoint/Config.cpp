#include "Config.h"

#include "Section.h"
#include "moe/Model/Architecture.h"

namespace moe::checkpoint {

using enum ModelType::Feature;

/// A multimodal model's text part has its name, followed by "_text".
static const ModelType *readModelType(const Section &text) {
  const Json *value = text.find("model_type");
  std::string list;
  for (const ModelType &type : allModelTypes()) {
    std::string name(type.name);
    if (value && (*value == name || *value == name + "_text"))
      return &type;
    list.append(list.empty() ? "" : ", ").append(name);
  }
  text.fail(value ? makeError("has the unsupported model_type ", quote(*value),
                              "; supported: ", list)
                  : makeError("has no key model_type"));
  return nullptr;
}

/// Writers use these names interchangeably, and some write two of them.
static int64_t readAliased(const Section &text,
                           const std::vector<std::string> &keys, int64_t max) {
  const std::string *given = nullptr;
  for (const std::string &key : keys) {
    const Json *value = text.find(key);
    if (!value || value->is_null())
      continue;
    if (given && *value != *text.find(*given))
      text.fail(makeError("has ", *given, " = ", quote(*text.find(*given)),
                          " but ", key, " = ", quote(*value),
                          "; they must agree"));
    given = &key;
  }
  return text.count(given ? *given : keys.front(), 1, max);
}

static int64_t readSharedWidth(const Section &text, const Config &config) {
  const ModelType &type = *config.type;
  if (type.has(SharedGated))
    return text.count("shared_expert_intermediate_size", 1, INT32_MAX,
                      type.sharedWidth);
  if (type.has(SharedBeside))
    return text.count("shared_intermediate_size", 0, INT32_MAX,
                      type.sharedWidth);
  if (type.has(SharedCounted))
    return config.width *
           text.count("n_shared_experts", 0, INT32_MAX / config.width, 1);
  return type.has(SharedSingle) ? config.width : 0;
}

static void readBlock(const Section &text, Config &config) {
  const ModelType &type = *config.type;
  auto set = [&](const char *key, Model::Metadata value) {
    config.metadata[std::string(type.architecture) + "." + key] =
        std::move(value);
  };
  config.layers = text.count("num_hidden_layers", 1, maxLayers);
  config.hidden = text.count("hidden_size", 1, INT32_MAX);
  config.experts = readAliased(
      text, {"num_experts", "num_local_experts", "n_routed_experts"},
      maxExperts);
  config.width = text.count(type.has(MoeWidth) ? "moe_intermediate_size"
                                               : "intermediate_size",
                            1, INT32_MAX);
  config.sharedWidth = readSharedWidth(text, config);

  config.metadata["general.architecture"] = std::string(type.architecture);
  set("block_count", config.layers);
  set("embedding_length", config.hidden);
  set("expert_count", config.experts);
  set("expert_used_count",
      readAliased(text, {"num_experts_per_tok", "experts_per_token"},
                  std::min(config.experts, maxUsed)));
  if (type.has(NormKey))
    set("expert_weights_norm",
        int64_t{text.flag("norm_topk_prob", type.has(NormByDefault))});

  if (type.has(GroupedRouter)) {
    constexpr int64_t sigmoid = 2;
    text.choice("scoring_func", {"sigmoid"});
    text.choice("topk_method", {"noaux_tc"});
    set("expert_gating_func", sigmoid);
    set("expert_weights_scale",
        text.positive("routed_scaling_factor", type.scale));
    int64_t groups = text.count("n_group", 0, config.experts, type.groups);
    if (groups > 1) {
      if (config.experts % groups != 0 || groups == config.experts)
        text.reject("n_group", "it to divide ", config.experts,
                    " experts into groups of two or more");
      set("expert_group_count", groups);
      set("expert_group_used_count",
          text.count("topk_group", 1, groups, type.groupsUsed));
    }
  }

  text.choice("hidden_act", {"silu", "swish"});
  if (!type.has(GptOss))
    return;
  for (auto [key, value] :
       {std::pair("swiglu_alpha", 1.702F), std::pair("swiglu_limit", 7.0F)})
    if (static_cast<float>(text.positive(key, value)) != value)
      text.reject(key, value);
}

/// Transformers ignores these keys for this family, and other engines obey
/// them. So they may only repeat what the family does anyway.
static void checkFixedRouter(const Section &text, const ModelType &type) {
  auto require = [&](const char *key, const Json &fixed) {
    if (text.has(key) && *text.find(key) != fixed)
      text.reject(key, fixed, ", since ", type.name, " has no such choice");
  };
  bool isSigmoid =
      findArchitecture(type.architecture)->gating == GatingFunction::Sigmoid;
  if (!type.has(NormKey))
    require("norm_topk_prob", !isSigmoid);
  // Without groups it means nothing.
  text.find("topk_group");
  if (type.has(GroupedRouter))
    return;
  require("scoring_func", isSigmoid ? "sigmoid" : "softmax");
  require("topk_method", "greedy");
  require("routed_scaling_factor", 1);
  text.count("n_group", 0, 1, 1);
}

/// Python writes `Infinity` and `NaN`, which JSON lacks, into the configs of
/// Mamba layers. The words are replaced even in strings: none that is read has
/// them.
static Result<Json> parsePythonJson(std::string_view text) {
  if (text.size() > maxJsonBytes)
    return parseJsonObject(text);
  std::string replaced;
  for (std::string_view word : {"Infinity", "NaN"}) {
    std::string next;
    for (size_t at = 0; (at = text.find(word)) != std::string_view::npos;
         text.remove_prefix(at + word.size()))
      next.append(text, 0, at).append(notFinite);
    text = replaced = std::move(next.append(text));
  }
  return parseJsonObject(text);
}

Result<Config> parseConfig(std::string_view text) {
  Result<Json> root = parsePythonJson(text);
  MOE_TRY(root);
  Status status;
  const Json *nested = findMember(*root, "text_config");
  Section outer{*root, status};
  Section inner{nested && nested->is_object() ? *nested : *root, status};

  Config config;
  config.type = readModelType(inner.find("model_type") ? inner : outer);
  MOE_TRY(status);
  readBlock(inner, config);
  checkFixedRouter(inner, *config.type);
  inner.refuseUnread(blockKeys, ignoredKeys);
  for (const Section &section : {inner, outer})
    if (section.has("quantization_config"))
      config.quantization =
          readQuantization({*section.find("quantization_config"), status});
  MOE_TRY(status);
  return config;
}

} // namespace moe::checkpoint
