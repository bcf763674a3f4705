// Finds a block's tensors and settings, and checks them against each other.

#include "../Ignored.h"
#include "LayerReader.h"
#include "moe/Model/FileText.h"

#include <array>

namespace moe {

using enum Architecture::Feature;

/// `shape` is the matrix's. Gate and up may share an order.
static Weight readOrder(LayerReader &reader, const std::string &stem,
                        std::vector<int64_t> shape) {
  if (shape.size() > 1)
    shape.erase(shape.end() - 2);
  std::string name = stem + ".order";
  for (std::string_view part : {"ffn_gate", "ffn_up"})
    if (stem.starts_with(part) && !reader.has(name))
      name = "ffn_gate_up" + stem.substr(part.size()) + ".order";
  return reader.has(name) ? reader.integers(name, shape) : Weight();
}

static Projection readDense(LayerReader &reader, const std::string &stem,
                            const std::vector<int64_t> &shape) {
  return {.matrix = reader.matrix(stem + ".weight", shape),
          .scale = reader.optionalFloats(stem + ".scale", {1}),
          .order = readOrder(reader, stem, shape)};
}

static Projection readExperts(LayerReader &reader, const ExpertBlock &block,
                              const std::string &stem, int64_t rows,
                              int64_t columns) {
  std::vector shape = {block.experts, rows, columns};
  Projection projection{
      .matrix = reader.matrix(stem + ".weight", shape),
      .scale = reader.optionalFloats(stem + ".scale", {block.experts}),
      .order = readOrder(reader, stem, shape)};
  if (block.architecture->has(Biases))
    projection.bias = reader.floats(stem + ".bias", {block.experts, rows});
  return projection;
}

/// Returns the width at which the experts work.
static int64_t readLatent(LayerReader &reader, ExpertBlock &block) {
  // The last is Ollama's spelling.
  static constexpr std::array<const char *, 3> names[] = {
      {"ffn_latent_down", "ffn_latent_up", "ffn_latent_norm"},
      {"ffn_routed_down", "ffn_routed_up", "ffn_routed_norm"},
      {"ffn_latent_in", "ffn_latent_out", "ffn_latent_norm"}};
  for (auto [down, up, norm] : names) {
    std::string weight = ".weight";
    if (!block.architecture->has(Latent) || !reader.has(down + weight))
      continue;
    int64_t width = reader.extent(down + weight, 1);
    block.latentDown = readDense(reader, down, {width, block.hidden});
    block.latentUp = readDense(reader, up, {block.hidden, width});
    block.latentNorm = reader.optionalFloats(norm + weight, {width});
    return width;
  }
  return block.hidden;
}

static void readRouted(LayerReader &reader, ExpertBlock &block) {
  const Architecture &architecture = *block.architecture;
  FeedForward &routed = block.routed;
  int64_t outer = readLatent(reader, block);
  int64_t width = reader.extent("ffn_down_exps.weight", 0);
  routed.merged =
      !architecture.has(Ungated) && reader.has("ffn_gate_up_exps.weight");
  if (routed.merged && architecture.has(MergedInTurn))
    reader.fail(makeError(
        "has gate and up interleaved in one tensor, as Ollama first published "
        "gpt-oss, which is not supported; pull the model again"));
  if (!routed.merged && !architecture.has(Ungated))
    routed.gate = readExperts(reader, block, "ffn_gate_exps", width, outer);
  routed.up =
      routed.merged
          ? readExperts(reader, block, "ffn_gate_up_exps", 2 * width, outer)
          : readExperts(reader, block, "ffn_up_exps", width, outer);
  routed.down = readExperts(reader, block, "ffn_down_exps", outer, width);
  // Ollama's name for Gemma's scale of each expert's output.
  if (architecture.has(BranchNorms) && !routed.down.scale)
    routed.down.scale =
        reader.optionalFloats("ffn_gate_inp.per_expert_scale", {block.experts});
  if (architecture.has(ClampKey))
    routed.limit = reader.real("swiglu_clamp_exp", 0);
}

static void readShared(LayerReader &reader, ExpertBlock &block) {
  const Architecture &architecture = *block.architecture;
  std::string suffix = architecture.has(SharedIsDense) ? "" : "_shexp";
  std::string down = "ffn_down" + suffix;
  if (!architecture.has(Shared))
    return;
  bool promised = architecture.has(BranchNorms) ||
                  reader.integer("expert_shared_count", 0, INT32_MAX, 0) ||
                  reader.has("ffn_up" + suffix + ".weight");
  if (!promised && !reader.has(down + ".weight"))
    return;

  FeedForward &shared = block.shared;
  int64_t hidden = block.hidden;
  int64_t width = reader.extent(down + ".weight", 0);
  shared.merged = architecture.has(SharedMerged);
  if (!shared.merged && !architecture.has(Ungated))
    shared.gate = readDense(reader, "ffn_gate" + suffix, {width, hidden});
  shared.up = readDense(reader, "ffn_up" + suffix,
                        {shared.merged ? 2 * width : width, hidden});
  shared.down = readDense(reader, down, {hidden, width});
  if (architecture.has(SharedClampKey))
    shared.limit =
        reader.real("swiglu_clamp_shexp",
                    architecture.has(ClampBeforeSilu) ? block.routed.limit : 0);
  if (architecture.has(SharedGate))
    block.sharedGate = readDense(reader, "ffn_gate_inp_shexp", {hidden});
}

static bool isGlmFlash(LayerReader &reader, const Model &model) {
  int64_t layers = reader.integer("block_count", 0, INT32_MAX) -
                   reader.integer("nextn_predict_layers", 0, INT32_MAX, 0);
  const ModelTensor *embedding = model.findTensor("token_embd.weight");
  int64_t rows =
      embedding && !embedding->shape.empty() ? embedding->shape[0] : 0;
  return (layers == 47 || layers == 48) &&
         reader.integer("vocab_size", 0, INT64_MAX, rows) == 154880;
}

static GatingFunction readGating(LayerReader &reader, const Model &model,
                                 const Architecture &architecture) {
  if (!architecture.gating)
    return GatingFunction(reader.integer("expert_gating_func", 1, 4));
  if (architecture.has(GatingKey))
    if (int64_t code = reader.integer("expert_gating_func", 0, 4, 0))
      return GatingFunction(code);
  if (architecture.has(HostsGlmFlash) && isGlmFlash(reader, model))
    return GatingFunction::Sigmoid;
  return *architecture.gating;
}

static void readSelection(LayerReader &reader, ExpertBlock &block) {
  Router &router = block.router;
  std::string table = "ffn_gate_tid2eid.weight";
  if (block.architecture->has(IdTable) &&
      block.layer < reader.integer("hash_layer_count", 0, INT32_MAX, 0)) {
    router.idTable =
        reader.integers(table, {reader.extent(table, 1), block.used});
    return;
  }

  for (const char *name : {"exp_probs_b.bias", "exp_probs_b"})
    if (block.architecture->has(SelectionBias) && !router.selectionBias)
      router.selectionBias = reader.optionalFloats(name, {block.experts});

  int64_t groups = reader.integer("expert_group_count", 0, block.experts, 0);
  if (groups <= 1)
    return;
  if (block.experts % groups != 0 || block.experts / groups < 2)
    reader.fail(makeError("has ", reader.keyName("expert_group_count"), " = ",
                          groups, ", which does not divide ", block.experts,
                          " experts into groups of two or more"));
  router.groups = groups;
  router.groupsUsed = reader.integer("expert_group_used_count", 1, groups);
}

static void readRouter(LayerReader &reader, const Model &model,
                       ExpertBlock &block) {
  const Architecture &architecture = *block.architecture;
  Router &router = block.router;
  router.logits.matrix =
      reader.matrix("ffn_gate_inp.weight", {block.experts, block.hidden});
  router.logits.order = readOrder(reader, "ffn_gate_inp", {block.hidden});
  if (architecture.has(Biases))
    router.logits.bias = reader.floats("ffn_gate_inp.bias", {block.experts});

  router.gating = readGating(reader, model, architecture);
  readSelection(reader, block);
  router.normalize = architecture.has(Norm);
  if (architecture.has(NormKey))
    router.normalize =
        reader.integer("expert_weights_norm", 0, 1, router.normalize);
  if (architecture.has(NormNeedsSeveral) && block.used == 1)
    router.normalize = false;
  // Ollama's key, which llama.cpp does not read.
  reader.integer("norm_top_k_prob", router.normalize, router.normalize,
                 router.normalize);
  // To llama.cpp, a scale of zero means none.
  if (architecture.has(ScaleKey))
    if (float scale = reader.real("expert_weights_scale", 0); scale != 0)
      router.scale = scale;
}

static void readBranchNorms(LayerReader &reader, ExpertBlock &block) {
  auto gain = [&](const char *name) {
    return reader.floats(name, {block.hidden});
  };
  block.router.inputGain = gain("ffn_gate_inp.scale");
  block.shared.inputGain = gain("ffn_norm.weight");
  block.shared.outputNorm = gain("post_ffw_norm_1.weight");
  block.routed.inputGain = gain("pre_ffw_norm_2.weight");
  block.routed.outputNorm = gain("post_ffw_norm_2.weight");
}

static void checkActivation(LayerReader &reader,
                            const Architecture &architecture) {
  std::string key = "hidden_activation";
  if (!reader.hasKey(key))
    return;
  static constexpr std::pair<std::string_view, Activation> names[] = {
      {"silu", Activation::Silu},
      {"gelu", Activation::Gelu},
      {"gelu_pytorch_tanh", Activation::Gelu},
      {"relu", Activation::Relu},
      {"relu2", Activation::ReluSquared},
      {"swigluoai", Activation::SiluOai}};
  std::string stated = reader.text(key);
  for (auto [name, activation] : names)
    if (name == stated && activation == architecture.activation)
      return;
  reader.fail(makeError("has ", reader.keyName(key), " = '", printable(stated),
                        "', which is not that architecture's activation"));
}

static Status checkNothingLeft(const Model &model, const ExpertBlock &block,
                               bool externalRouting) {
  const Architecture &architecture = *block.architecture;
  std::string prefix = getLayerPrefix(block.layer);
  for (const std::string &name : model.listTensors(prefix)) {
    // A table leaves nothing for the selection bias to choose.
    bool isIdle = block.router.idTable && name == "exp_probs_b.bias";
    if (!block.tensors.contains(name) && !isIdle &&
        isBlockTensor(architecture, name, externalRouting))
      return makeError("'", model.getPath(), "' has a tensor '", prefix,
                       printable(name), "', but the block of '",
                       architecture.name, "' has no place for it");
  }

  static constexpr const char *checked[] = {"hidden_activation",
                                            "norm_top_k_prob"};
  prefix = std::string(architecture.name) + ".";
  for (const std::string &key : model.listKeys(prefix))
    if (matches(blockKeys, key) && !matches(llamaCppKeys, key) &&
        !matches(checked, key) && !matches(ignoredKeys, key))
      return makeError("'", model.getPath(), "' has the key '", prefix,
                       printable(key), "', a setting of the expert block that ",
                       "is not supported");
  return {};
}

Result<ExpertBlock> readBlock(const Model &model,
                              const Architecture &architecture, int64_t layer,
                              bool externalRouting) {
  LayerReader reader(model, architecture.name, layer);
  if (reader.has("ffn_up.0.weight"))
    return makeError(
        "'", model.getPath(),
        "' has a tensor for each expert, as the first GGUFs of Mixtral do, "
        "which llama.cpp no longer reads either; download or convert it again");
  ExpertBlock block{&architecture, layer};
  block.hidden = reader.integer("embedding_length", 1, INT32_MAX);
  block.experts = reader.integer("expert_count", 1, maxExperts);
  if (architecture.has(CountByRouter) && reader.has("ffn_gate_inp.weight"))
    block.experts =
        std::min(block.experts, reader.extent("ffn_gate_inp.weight", 1));
  block.used =
      reader.integer("expert_used_count", 1, std::min(block.experts, maxUsed));

  readRouted(reader, block);
  if (!externalRouting) {
    readRouter(reader, model, block);
    readShared(reader, block);
    if (architecture.has(BranchNorms))
      readBranchNorms(reader, block);
  }

  if (block.latentNorm || block.routed.outputNorm ||
      architecture.has(RouterNorm))
    block.normEpsilon = reader.real("attention.layer_norm_rms_epsilon");
  if (architecture.activation == Activation::Situ) {
    block.situBeta = reader.real("activation.situ_beta");
    block.situLinearBeta = reader.real("activation.situ_linear_beta");
    if (block.situBeta == 0)
      reader.fail(makeError("has ", reader.keyName("activation.situ_beta"),
                            " = 0; expected a positive number"));
  }
  checkActivation(reader, architecture);
  block.tensors = reader.getTaken();
  // An unknown name explains more than the shape that then does not fit.
  MOE_TRY(checkNothingLeft(model, block, externalRouting));
  MOE_TRY(reader.getStatus());
  return block;
}

} // namespace moe
