#include "Config.h"

#include "Json.h"

#include <cfloat>

namespace moe::checkpoint {

using enum ModelType::Feature;
using enum Quantization::Method;

namespace {
/// One object's keys. It keeps the first error and then gives harmless values,
/// so that its user checks once, at the end.
struct Section {
  const Json &object;
  Status &status;

  const Json *find(const std::string &key) const {
    return findMember(object, key);
  }

  void fail(const Error &problem) const {
    if (status)
      status = problem;
  }

  template <typename... Parts>
  void reject(const std::string &key, const Parts &...expected) const {
    const Json *value = find(key);
    fail(value ? makeError("has ", key, " = ", quote(*value), "; expected ",
                           expected...)
               : makeError("has no key ", key, "; expected ", expected...));
  }

  /// Null counts as zero, as it does to Python's `if`.
  int64_t count(const std::string &key, int64_t min, int64_t max,
                std::optional<int64_t> fallback = {}) const {
    const Json *value = find(key);
    std::optional<int64_t> count = !value             ? fallback
                                   : value->is_null() ? 0
                                                      : asCount(*value);
    if (count && *count >= min && *count <= max)
      return *count;
    if (min == max)
      reject(key, min);
    else
      reject(key, "a whole number from ", min, " to ", max);
    return min;
  }

  bool flag(const std::string &key, bool fallback) const {
    const Json *value = find(key);
    if (!value || value->is_boolean())
      return value ? value->get<bool>() : fallback;
    if (!value->is_null() && *value != 0 && *value != 1)
      reject(key, "true or false");
    return *value == 1;
  }

  double positive(const std::string &key, double fallback) const {
    const Json *value = find(key);
    double real = !value               ? fallback
                  : value->is_number() ? value->get<double>()
                                       : 0;
    if (real >= FLT_MIN && real <= FLT_MAX)
      return real;
    reject(key, "a finite, positive number");
    return fallback;
  }

  /// One of `choices`, in either case. Left out or null, it is the first.
  std::string_view choice(const std::string &key,
                          const std::vector<std::string_view> &choices) const {
    const Json *value = find(key);
    if (!value || value->is_null())
      return choices.front();
    std::string word = value->is_string() ? value->get<std::string>() : "";
    for (char &letter : word)
      letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    std::string list;
    for (std::string_view choice : choices) {
      if (choice == word)
        return choice;
      list.append(list.empty() ? "" : ", ").append(choice);
    }
    fail(makeError("has the unsupported ", key, " ", quote(*value),
                   "; supported: ", list));
    return choices.front();
  }
};
} // namespace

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
      text.count("num_experts_per_tok", 1, std::min(config.experts, maxUsed)));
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

  if (!type.has(GptOss)) {
    text.choice("hidden_act", {"silu", "swish"});
    return;
  }
  for (auto [key, value] :
       {std::pair("swiglu_alpha", 1.702F), std::pair("swiglu_limit", 7.0F)})
    if (static_cast<float>(text.positive(key, value)) != value)
      text.reject(key, value);
}

static Quantization readFp8(const Section &section) {
  const Json *block = section.find("weight_block_size");
  if (!block)
    return {Fp8, 128, 128};
  if (block->is_null())
    return {Fp8, 0, 0};
  bool isPair = block->is_array() && block->size() == 2;
  int64_t rows = isPair ? asCount(block->front()).value_or(0) : 0;
  int64_t columns = isPair ? asCount(block->back()).value_or(0) : 0;
  if (rows == 0 || columns == 0)
    section.reject("weight_block_size", "two positive whole numbers");
  return {Fp8, rows, columns};
}

static Quantization readInt4(const Section &section, bool isAwq) {
  section.count("bits", 4, 4, 4);
  const Json *size = section.find("group_size");
  // An unsigned number would compare equal to -1 if it were 2^64 - 1.
  bool wholeRows = size && !size->is_number_unsigned() && *size == -1;
  int64_t group =
      wholeRows ? 0 : section.count("group_size", 1, INT32_MAX, 128);
  if (isAwq) {
    section.choice("version", {"gemm"});
    section.choice("format", {"gemm"});
    if (const Json *backend = section.find("backend"))
      if (*backend == "llm-awq")
        section.reject("backend", "AutoAWQ's packing");
    if (!section.flag("zero_point", true))
      section.reject("zero_point", "true");
    return {Awq, 1, group};
  }

  if (section.flag("desc_act", false) && !wholeRows &&
      !section.flag("static_groups", false))
    section.fail(makeError(
        "has desc_act = true: GPTQ with act-order is not supported, since its "
        "groups are scattered along the rows; use a checkpoint without it"));
  const Json *legacy = section.find("checkpoint_format");
  std::string_view format = section.choice(
      legacy && !legacy->is_null() ? "checkpoint_format" : "format",
      {"gptq", "gptq_v2"});
  return {format == "gptq" ? GptqV1 : GptqV2, 1, group};
}

static Quantization readQuantization(const Section &section) {
  if (!section.find("quant_method") || section.find("quant_method")->is_null())
    section.fail(makeError("has a quantization_config with no quant_method"));
  std::string_view method =
      section.choice("quant_method", {"awq", "fp8", "gptq", "mxfp4"});
  if (method == "mxfp4")
    return {Mxfp4};
  return method == "fp8" ? readFp8(section)
                         : readInt4(section, method == "awq");
}

Result<Config> parseConfig(std::string_view text) {
  Result<Json> root = parseJsonObject(text);
  MOE_TRY(root);
  Status status;
  const Json *nested = findMember(*root, "text_config");
  Section outer{*root, status};
  Section inner{nested && nested->is_object() ? *nested : *root, status};

  Config config;
  config.type = readModelType(inner.find("model_type") ? inner : outer);
  MOE_TRY(status);
  readBlock(inner, config);
  for (const Section &section : {inner, outer})
    if (const Json *object = section.find("quantization_config"))
      if (!object->empty())
        config.quantization = readQuantization({*object, status});
  MOE_TRY(status);
  return config;
}

} // namespace moe::checkpoint
