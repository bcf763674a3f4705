// Reads config.json's `quantization_config`.

#include "Quantization.h"

#include "Section.h"

#include <algorithm>

namespace moe::checkpoint {

using enum Scheme::Method;

static void add(const Section &section, Quantization &schemes, Scheme scheme) {
  constexpr size_t maxSchemes = 64;
  if (std::ranges::find(schemes, scheme) != schemes.end())
    return;
  if (schemes.size() == maxSchemes)
    return section.fail(makeError("has more than ", maxSchemes,
                                  " ways of quantising; that is the limit"));
  schemes.push_back(scheme);
}

/// Quantisers list the features that they did not use, as false.
static void refuseUnread(const Section &section) {
  static constexpr const char *all[] = {"*"};
  if (section.object.is_object())
    for (const auto &[key, value] : section.object.items())
      if (value == false)
        section.read.insert(key);
  section.refuseUnread(all, ignoredQuantizationKeys);
}

template <typename Read>
static void readEach(const Section &section, const std::string &key,
                     Read read) {
  if (!section.has(key))
    return;
  for (const Json &entry : *section.find(key)) {
    Section inner{entry, section.status};
    read(inner);
    refuseUnread(inner);
  }
}

/// Holds for all schemes, so that it tells none apart.
static void allowActOrder(Quantization &schemes, bool isDeclared) {
  for (Scheme &scheme : schemes)
    scheme.hasActOrder = isDeclared;
}

static Scheme readFp8(const Section &section, const std::string &key) {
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

/// What `section` leaves out is as in `base`. `asymmetric` is the layout.
static Scheme readWords(const Section &section, Scheme base,
                        Scheme::Method asymmetric) {
  const Json *size = section.find("group_size");
  // An unsigned number would compare equal to -1 if it were 2^64 - 1.
  if (size && !size->is_number_unsigned() && *size == -1)
    base.groupColumns = 0;
  else if (size)
    base.groupColumns = section.count("group_size", 1, INT32_MAX);
  base.bits = section.count("bits", 1, 32, base.bits);
  bool isSymmetric = section.flag("sym", base.method == GptqSymmetric);
  base.method = isSymmetric && asymmetric != Awq ? GptqSymmetric : asymmetric;
  return base;
}

/// GPTQ, AWQ and AutoRound, with their settings for single modules.
static Quantization readWordSchemes(const Section &section,
                                    Scheme::Method layout) {
  Scheme base = readWords(section, {layout, 1, 128, 4}, layout);
  // The tensors show the order.
  section.flag("static_groups", false);
  bool hasActOrder = section.flag("desc_act", false);
  Quantization schemes = {base};
  for (const char *key : {"dynamic", "extra_config"})
    readEach(section, key, [&](const Section &module) {
      hasActOrder |= module.flag("desc_act", false);
      add(module, schemes, readWords(module, base, layout));
    });
  allowActOrder(schemes, hasActOrder && layout != Awq);
  return schemes;
}

static Quantization readAwq(const Section &section) {
  for (const char *key : {"version", "format", "checkpoint_format"})
    section.choice(key, {"gemm"});
  if (const Json *backend = section.find("backend"))
    if (*backend == "llm-awq")
      section.reject("backend", "AutoAWQ's packing");
  if (!section.flag("zero_point", true))
    section.reject("zero_point", "true");
  return readWordSchemes(section, Awq);
}

static Quantization readGptq(const Section &section) {
  std::string_view format = section.choice("format", {"gptq", "gptq_v2"});
  if (section.has("checkpoint_format"))
    format = section.choice("checkpoint_format", {"gptq", "gptq_v2"});
  return readWordSchemes(section, format == "gptq" ? GptqV1 : GptqV2);
}

/// The packings are those of auto_round/inference/backend.py, whose older files
/// name them as `backend`.
static Quantization readAutoRound(const Section &section) {
  section.choice("data_type", {"int", "int_sym", "int_asym"});
  std::string_view packing = section.choice(
      section.has("packing_format") ? "packing_format" : "backend",
      {"auto_round:auto_gptq", "auto_round:auto_awq", "auto_round",
       "auto_round:gptqmodel"});
  return readWordSchemes(section, packing.ends_with("auto_gptq") ? GptqV1
                                  : packing.ends_with("awq")     ? Awq
                                                                 : GptqV2);
}

/// The weights of one of compressed-tensors' `config_groups`.
static void addCompressed(const Section &weights, Quantization &schemes) {
  bool isFloat = weights.choice("type", {"int", "float"}) == "float";
  int64_t bits = weights.count("num_bits", 1, 8, 8);
  bool isSymmetric = weights.flag("symmetric", true);
  if (isFloat && !isSymmetric)
    weights.reject("symmetric", "true");

  // The strategy decides which of the two sizes counts.
  weights.find("block_structure");
  std::string_view strategy = weights.choice(
      "strategy", {"tensor", "channel", "group", "tensor_group", "block"});
  if (!weights.has("strategy") && weights.has("group_size"))
    strategy = "group";
  Scheme scheme{Fp8, strategy == "tensor" ? 0 : 1, 0};
  if (strategy == "block")
    scheme = readFp8(weights, "block_structure");
  else if (strategy.ends_with("group"))
    scheme.groupColumns = weights.count("group_size", 1, INT32_MAX);

  if (isFloat && bits == 4)
    scheme.method = scheme.groupColumns == 16 ? Nvfp4 : Mxfp4;
  else if (isFloat && bits != 8)
    weights.reject("num_bits", "4 or 8, for floats");
  if (isFloat)
    return add(weights, schemes, scheme);
  // Its format may be either, and the tensors show which.
  add(weights, schemes,
      {isSymmetric ? PackedSymmetric : PackedAsymmetric, 1, scheme.groupColumns,
       bits});
  if (isSymmetric)
    add(weights, schemes, {Int8, scheme.groupRows, scheme.groupColumns});
}

static Quantization readCompressedTensors(const Section &section) {
  auto checkFormat = [](const Section &owner) {
    owner.choice("format", {"pack-quantized", "float-quantized",
                            "int-quantized", "naive-quantized",
                            "mxfp4-pack-quantized", "nvfp4-pack-quantized",
                            "mxfp8-quantized", "mixed-precision"});
  };
  checkFormat(section);
  if (section.has("transform_config"))
    section.fail(makeError("has a transform_config: rotated weights are not "
                           "supported; use a checkpoint without it"));
  Quantization schemes;
  bool hasActOrder = false;
  readEach(section, "config_groups", [&](const Section &group) {
    group.find("format");
    if (!group.has("weights"))
      return;
    checkFormat(group);
    Section weights{*group.find("weights"), section.status};
    addCompressed(weights, schemes);
    if (const Json *order = weights.find("actorder"))
      hasActOrder |= *order == "group" || *order == "dynamic" || *order == true;
    refuseUnread(weights);
  });
  allowActOrder(schemes, hasActOrder);
  return schemes;
}

static Quantization readModelOpt(const Section &section) {
  Quantization schemes;
  auto read = [&](const Section &owner) {
    std::string_view algorithm =
        owner.choice("quant_algo", {"mixed_precision", "nvfp4", "w4a16_nvfp4",
                                    "fp8", "mxfp8"});
    if (algorithm.ends_with("nvfp4"))
      add(owner, schemes, {Nvfp4, 1, 16});
    else if (algorithm.ends_with("fp8"))
      add(owner, schemes,
          algorithm == "fp8" ? Scheme{Fp8, 0, 0} : Scheme{Fp8, 1, 32});
  };
  read(section);
  readEach(section, "quantized_layers", read);
  // They repeat the algorithms.
  section.find("config_groups");
  return schemes;
}

static Quantization readMethod(const Section &section) {
  if (section.find("quant_algo") && !section.has("quant_method"))
    return readModelOpt(section);
  if (!section.has("quant_method"))
    section.fail(makeError("has a quantization_config with no quant_method"));
  std::string_view method =
      section.choice("quant_method", {"auto-round", "awq", "compressed-tensors",
                                      "fp8", "gptq", "modelopt", "mxfp4"});
  if (method == "mxfp4")
    return {{Mxfp4, 1, 32}};
  // DeepSeek-V4 has experts in FP4 under this name.
  if (method == "fp8")
    return {readFp8(section, "weight_block_size"), {Mxfp4, 1, 32}};
  return method == "auto-round" ? readAutoRound(section)
         : method == "awq"      ? readAwq(section)
         : method == "gptq"     ? readGptq(section)
         : method == "modelopt" ? readModelOpt(section)
                                : readCompressedTensors(section);
}

Quantization readQuantization(const Section &section) {
  Quantization quantization = readMethod(section);
  refuseUnread(section);
  return quantization;
}

} // namespace moe::checkpoint
