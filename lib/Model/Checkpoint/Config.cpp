#include "Config.h"

#include "Section.h"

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

static std::vector<Model::Metadata> &setting(Config &config, const char *key) {
  return config.metadata[std::string(config.type->architecture) + "." + key];
}

static void set(Config &config, const char *key, Model::Metadata value) {
  setting(config, key) = {std::move(value)};
}

/// Transformers ignores the key for this family, and other engines obey it. So
/// it may only repeat what the family does anyway.
static void require(const Section &text, const ModelType &type,
                    const std::string &key, const Json &fixed) {
  if (text.has(key) && *text.find(key) != fixed)
    text.reject(key, fixed, ", since ", type.name, " has no such choice");
}

static int64_t readSharedWidth(const Section &text, const Config &config) {
  const ModelType &type = *config.type;
  if (type.has(SharedSized))
    return text.count(text.pick({"shared_expert_intermediate_size",
                                 "moe_shared_expert_intermediate_size",
                                 "shared_intermediate_size", "share_expert_dim",
                                 "share_expert_dims"}),
                      1, INT32_MAX, type.shared);
  if (type.has(SharedBeside))
    return text.count("shared_intermediate_size", 0, INT32_MAX, type.shared);
  if (type.has(SharedDense))
    return text.count("intermediate_size", 1, INT32_MAX);
  if (type.has(SharedCounted))
    return config.width *
           text.count(text.pick({"n_shared_experts", "num_shared_experts",
                                 "moe_num_shared_experts"}),
                      0, INT32_MAX / config.width, type.shared);
  return type.has(SharedSingle) ? config.width : 0;
}

static void readSizes(const Section &text, Config &config) {
  const ModelType &type = *config.type;
  const Json *kinds = text.find("layers_block_type");
  config.layers = text.count("num_hidden_layers", 1, maxLayers,
                             kinds && kinds->is_array()
                                 ? std::optional<int64_t>(kinds->size())
                                 : std::nullopt);
  config.hidden = text.count("hidden_size", 1, INT32_MAX);
  config.experts =
      text.count(text.pick({"num_experts", "num_local_experts",
                            "n_routed_experts", "moe_num_experts"}),
                 1, maxExperts);
  config.width = text.count(type.has(MoeWidth) ? "moe_intermediate_size"
                                               : "intermediate_size",
                            1, INT32_MAX);
  config.sharedWidth = readSharedWidth(text, config);
  if (config.architecture->has(Architecture::Latent))
    config.latentWidth = text.count("moe_latent_size", 0, INT32_MAX, 0);

  config.metadata["general.architecture"] = {std::string(type.architecture)};
  set(config, "block_count", config.layers);
  set(config, "embedding_length", config.hidden);
  set(config, "expert_count", config.experts);
  config.used =
      text.count(text.pick({"num_experts_per_tok", "num_experts_per_token",
                            "experts_per_token", "moe_k", "moe_top_k",
                            "moe_topk", "top_k_experts"}),
                 1, std::min(config.experts, maxUsed));
  set(config, "expert_used_count", config.used);
}

/// Transformers prefers the list, of which only the first run can be stated.
static void readIdTables(const Section &text, Config &config) {
  config.idTableLayers = text.count("num_hash_layers", 0, maxLayers, 3);
  const Json *kinds = text.find("mlp_layer_types");
  if (kinds && kinds->is_array())
    config.idTableLayers =
        std::find_if(kinds->begin(), kinds->end(),
                     [](const Json &kind) { return kind != "hash_moe"; }) -
        kinds->begin();
  if (config.idTableLayers > 0)
    config.vocabulary = text.count("vocab_size", 1, INT32_MAX);
  set(config, "hash_layer_count", config.idTableLayers);
}

static void readGroups(const Section &text, Config &config) {
  const ModelType &type = *config.type;
  text.choice("topk_method", {type.has(SelectionBias) ? "noaux_tc" : "greedy"});
  // Without groups it means nothing.
  text.find("topk_group");
  std::string key =
      text.pick({"n_group", "num_expert_group", "num_expert_groups"});
  int64_t groups =
      text.count(key, 0, type.has(Groups) ? config.experts : 1, type.groups);
  if (groups <= 1)
    return;
  if (config.experts % groups != 0 || groups == config.experts)
    text.reject(key, "it to divide ", config.experts,
                " experts into groups of two or more");
  set(config, "expert_group_count", groups);
  set(config, "expert_group_used_count",
      text.count("topk_group", 1, groups, type.groupsUsed));
}

static void readRouter(const Section &text, Config &config) {
  const ModelType &type = *config.type;
  const Architecture &architecture = *config.architecture;
  GatingFunction gating =
      type.has(SqrtSoftplus) ? GatingFunction::SqrtSoftplus
      : type.has(Sigmoid)
          ? GatingFunction::Sigmoid
          : architecture.gating.value_or(GatingFunction::Softmax);
  bool isOverChosen =
      type.has(SelectionKey) &&
      text.choice("expert_selection_fn", {"softmax", "sigmoid"}) == "softmax";
  if (isOverChosen)
    gating = GatingFunction::Softmax;
  require(text, type,
          text.pick({"scoring_func", "score_func", "score_function",
                     "moe_router_activation", "moe_router_activation_func"}),
          gating == GatingFunction::SqrtSoftplus ? "sqrtsoftplus"
          : gating == GatingFunction::Sigmoid    ? "sigmoid"
                                                 : "softmax");
  if (gating != architecture.gating)
    set(config, "expert_gating_func", int64_t(gating));
  if (architecture.has(Architecture::IdTable))
    readIdTables(text, config);
  config.hasSelectionBias =
      type.has(SelectionBias) &&
      text.flag(
          text.pick({"use_expert_bias", "use_routing_bias",
                     "use_moe_router_bias", "moe_router_enable_expert_bias"}),
          true);
  readGroups(text, config);

  std::string norm = text.pick({"norm_topk_prob", "moe_renormalize",
                                "route_norm", "norm_expert_weight"});
  if (!type.has(NormKey))
    require(text, type, norm,
            type.has(Norm) || type.has(GptOss) ||
                architecture.has(Architecture::Norm));
  if (type.has(NormKey) || type.has(Norm))
    set(config, "expert_weights_norm",
        int64_t{text.flag(norm, type.has(Norm)) || isOverChosen});

  std::string scale = text.pick(
      {"routed_scaling_factor", "moe_routed_scaling_factor",
       "router_scaling_factor", "moe_router_scaling_factor", "route_scale"});
  if (type.has(Scaled))
    set(config, "expert_weights_scale", text.positive(scale, type.scale));
  else
    require(text, type, scale, 1);
}

/// Some families have these keys, at the values that their blocks here have.
static void checkFixedKeys(const Section &text, const Config &config) {
  const std::pair<const char *, Json> keys[] = {
      {"enable_moe_block", true},
      {"moe_apply_router_weight_on_input", false},
      {"moe_drop_tokens", false},
      {"moe_norm_min", 1e-12},
      {"moe_random_routing_dropped_token", false},
      {"moe_router_logit_softcapping", 0}};
  for (const auto &[key, fixed] : keys)
    if (text.has(key) && *text.find(key) != fixed)
      text.reject(key, fixed);
  if (config.type->has(SelectionKey))
    text.choice("shared_expert_combination_strategy",
                config.sharedWidth
                    ? std::vector<std::string_view>{"average"}
                    : std::vector<std::string_view>{"average", "sum"});
}

/// Zero stands for no limit. The list may go on over prediction layers.
static void readLayerLimits(const Section &text, Config &config,
                            const std::string &key, const char *ggufKey) {
  if (!text.has(key))
    return;
  const Json &limits = *text.find(key);
  auto isLimit = [](const Json &limit) {
    return limit.is_number() && limit >= 0 && limit <= FLT_MAX;
  };
  if (!limits.is_array() || std::ssize(limits) < config.layers ||
      !std::all_of(limits.begin(), limits.end(), isLimit))
    return text.reject(key, "a limit, or 0, for each of ", config.layers,
                       " layers");
  for (int64_t layer = 0; layer < config.layers; ++layer)
    setting(config, ggufKey).emplace_back(limits[layer].get<double>());
}

static void readActivation(const Section &text, Config &config) {
  const Architecture &architecture = *config.architecture;
  if (architecture.has(Architecture::ClampBeforeSilu)) {
    set(config, "swiglu_clamp_exp", text.positive("swiglu_limit", 10));
  } else if (architecture.has(Architecture::ClampKey)) {
    readLayerLimits(text, config,
                    text.pick({"swiglu_limits", "expert_swiglu_limit_list"}),
                    "swiglu_clamp_exp");
    readLayerLimits(
        text, config,
        text.pick({"swiglu_limits_shared", "share_expert_swiglu_limit_list"}),
        "swiglu_clamp_shexp");
  }
  bool isOai = architecture.activation == Activation::SiluOai;
  if (architecture.activation == Activation::ReluSquared)
    text.choice("mlp_hidden_act", {"relu2"});
  else if (architecture.activation == Activation::Gelu)
    text.choice("hidden_activation", {"gelu_pytorch_tanh"});
  else if (isOai)
    text.choice("hidden_act", {"silu", "swish", "swigluoai"});
  else
    text.choice("hidden_act", {"silu", "swish"});
  if (!isOai)
    return;
  for (auto [key, value] :
       {std::pair("swiglu_alpha", 1.702F), std::pair("swiglu_limit", 7.0F)})
    if (static_cast<float>(text.positive(key, value)) != value)
      text.reject(key, value);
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
  // Of an omni model, only the part that reads and writes text.
  const Json *thinker = findMember(*root, "thinker_config");
  const Json *nested = findMember(thinker ? *thinker : *root, "text_config");
  Section outer{*root, status};
  Section inner{nested && nested->is_object() ? *nested : *root, status};

  Config config;
  config.type = readModelType(inner.find("model_type") ? inner : outer);
  MOE_TRY(status);
  if (outer.has("quantization") &&
      findMember(*outer.find("quantization"), "bits"))
    return makeError("is that of an MLX model, which is not supported; use the "
                     "original checkpoint or a GGUF");
  config.architecture = findArchitecture(config.type->architecture);
  readSizes(inner, config);
  readRouter(inner, config);
  readActivation(inner, config);
  checkFixedKeys(inner, config);
  if (config.architecture->has(Architecture::BranchNorms))
    set(config, "attention.layer_norm_rms_epsilon",
        inner.positive("rms_norm_eps", 1e-6));
  inner.refuseUnread(blockKeys, ignoredKeys);
  for (const Section &section : {inner, outer})
    if (section.has("quantization_config"))
      config.quantization =
          readQuantization({*section.find("quantization_config"), status});
  MOE_TRY(status);
  return config;
}

Result<Quantization> parseModelOptConfig(std::string_view text) {
  Result<Json> root = parseJsonObject(text);
  MOE_TRY(root);
  const Json *nested = findMember(*root, "quantization");
  Status status;
  Quantization quantization =
      readQuantization({nested ? *nested : *root, status});
  MOE_TRY(status);
  return quantization;
}

} // namespace moe::checkpoint
