// Reads config.json's `quantization_config`.

#include "Quantization.h"

#include "Section.h"

namespace moe::checkpoint {

using enum Quantization::Method;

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
    refuseActOrder(section, "desc_act");
  std::string_view format = section.choice(
      section.has("checkpoint_format") ? "checkpoint_format" : "format",
      {"gptq", "gptq_v2"});
  return {format == "gptq" ? GptqV1 : GptqV2, 1, group};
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
  section.choice("format",
                 {"pack-quantized", "float-quantized", "naive-quantized"});
  if (section.has("transform_config"))
    section.fail(makeError("has a transform_config: rotated weights are not "
                           "supported; use a checkpoint without it"));
  std::optional<Quantization> common;
  if (const Json *groups = section.find("config_groups"))
    for (const Json &group : *groups) {
      const Json *weights = findMember(group, "weights");
      if (!weights || weights->is_null())
        continue;
      Quantization scheme = readScheme({*weights, section.status});
      if (common && *common != scheme)
        section.fail(makeError("has config_groups that quantise weights in "
                               "different ways, which is not supported"));
      common = scheme;
    }
  return common.value_or(Quantization());
}

Quantization readQuantization(const Section &section) {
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

} // namespace moe::checkpoint
