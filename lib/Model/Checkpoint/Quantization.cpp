// Reads config.json's `quantization_config`.

#include "Quantization.h"

#include "Section.h"

namespace moe::checkpoint {

using enum Quantization::Method;

/// Quantisers list the features that they did not use, as false.
static void refuseUnread(const Section &section) {
  static constexpr const char *all[] = {"*"};
  if (section.object.is_object())
    for (const auto &[key, value] : section.object.items())
      if (value == false)
        section.read.insert(key);
  section.refuseUnread(all, ignoredQuantizationKeys);
}

static void refuseActOrder(const Section &section, const std::string &key) {
  section.fail(makeError(
      "has ", key, " = ", quote(*section.find(key)),
      ": GPTQ with act-order is ",
      "not supported, since its groups are scattered along the rows; use a ",
      "checkpoint without it"));
}

static Quantization readFp8(const Section &section, const std::string &key) {
  const Json *block = section.find(key);
  if (!block)
    return {Fp8, 128, 128};
  if (block->is_null())
    return {Fp8, 0, 0};
  bool isPair = block->is_array() && block->size() == 2;
  int64_t rows = isPair ? asCount(block->front()).value_or(0) : 0;
  int64_t columns = isPair ? asCount(block->back()).value_or(0) : 0;
  if (rows == 0 || columns == 0)
    section.reject(key, "two positive whole numbers");
  return {Fp8, rows, columns};
}

/// GPTQModel's settings for single modules. The tensors show their bits, groups
/// and order, but not their symmetry.
static void checkOverrides(const Section &section, bool symmetric) {
  if (!section.has("dynamic"))
    return;
  for (const Json &entry : *section.find("dynamic")) {
    Section module{entry, section.status};
    if (module.flag("sym", symmetric) != symmetric)
      section.fail(makeError("has a module in dynamic with a sym of its own, ",
                             "which is not supported"));
    module.find("desc_act");
    refuseUnread(module);
  }
}

static Quantization readInt4(const Section &section, bool isAwq) {
  section.count("bits", 4, 4, 4);
  const Json *size = section.find("group_size");
  // An unsigned number would compare equal to -1 if it were 2^64 - 1.
  bool wholeRows = size && !size->is_number_unsigned() && *size == -1;
  int64_t group =
      wholeRows ? 0 : section.count("group_size", 1, INT32_MAX, 128);
  bool symmetric = section.flag("sym", false);
  bool staticGroups = section.flag("static_groups", false);
  if (section.flag("desc_act", false) && !wholeRows && !staticGroups)
    refuseActOrder(section, "desc_act");
  checkOverrides(section, symmetric);
  if (isAwq) {
    for (const char *key : {"version", "format", "checkpoint_format"})
      section.choice(key, {"gemm"});
    if (const Json *backend = section.find("backend"))
      if (*backend == "llm-awq")
        section.reject("backend", "AutoAWQ's packing");
    if (!section.flag("zero_point", true))
      section.reject("zero_point", "true");
    return {Awq, 1, group};
  }

  std::string_view format = section.choice("format", {"gptq", "gptq_v2"});
  if (section.has("checkpoint_format"))
    format = section.choice("checkpoint_format", {"gptq", "gptq_v2"});
  return {symmetric          ? GptqSymmetric
          : format == "gptq" ? GptqV1
                             : GptqV2,
          1, group};
}

/// The weights of one of compressed-tensors' `config_groups`.
static Quantization readScheme(const Section &weights) {
  bool isFloat = weights.choice("type", {"int", "float"}) == "float";
  int64_t bits = isFloat ? 8 : 4;
  weights.count("num_bits", bits, bits, 8);
  if (const Json *order = weights.find("actorder"))
    if (*order == "group" || *order == "dynamic" || *order == true)
      refuseActOrder(weights, "actorder");
  bool symmetric = weights.flag("symmetric", true);
  if (isFloat && !symmetric)
    weights.reject("symmetric", "true");

  Quantization::Method method = isFloat     ? Fp8
                                : symmetric ? PackedSymmetric
                                            : PackedAsymmetric;
  // The strategy decides which of the two sizes counts.
  weights.find("block_structure");
  std::string_view strategy =
      isFloat
          ? weights.choice("strategy", {"tensor", "channel", "group", "block"})
          : weights.choice("strategy", {"group", "channel"});
  if (strategy == "block")
    return readFp8(weights, "block_structure");
  if (strategy == "group")
    return {method, 1, weights.count("group_size", 1, INT32_MAX)};
  return {method, strategy == "channel" ? 1 : 0, 0};
}

static Quantization readCompressedTensors(const Section &section) {
  auto checkFormat = [](const Section &owner) {
    owner.choice("format",
                 {"pack-quantized", "float-quantized", "naive-quantized"});
  };
  checkFormat(section);
  if (section.has("transform_config"))
    section.fail(makeError("has a transform_config: rotated weights are not "
                           "supported; use a checkpoint without it"));
  std::optional<Quantization> common;
  if (const Json *groups = section.find("config_groups"))
    for (const Json &entry : *groups) {
      Section group{entry, section.status};
      if (!group.has("weights"))
        continue;
      checkFormat(group);
      refuseUnread(group);
      Section weights{*group.find("weights"), section.status};
      Quantization scheme = readScheme(weights);
      refuseUnread(weights);
      if (common && *common != scheme)
        section.fail(makeError("has config_groups that quantise weights in "
                               "different ways, which is not supported"));
      common = scheme;
    }
  return common.value_or(Quantization());
}

static Quantization readMethod(const Section &section) {
  if (!section.has("quant_method"))
    section.fail(makeError("has a quantization_config with no quant_method"));
  std::string_view method = section.choice(
      "quant_method", {"awq", "compressed-tensors", "fp8", "gptq", "mxfp4"});
  if (method == "mxfp4")
    return {Mxfp4};
  if (method == "compressed-tensors")
    return readCompressedTensors(section);
  return method == "fp8" ? readFp8(section, "weight_block_size")
                         : readInt4(section, method == "awq");
}

Quantization readQuantization(const Section &section) {
  Quantization quantization = readMethod(section);
  refuseUnread(section);
  return quantization;
}

} // namespace moe::checkpoint
