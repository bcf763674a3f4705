// Maps the names and layouts of a checkpoint's expert blocks to GGUF's.

#include "Blocks.h"

#include "LayerTensors.h"
#include "moe/Format/Format.h"

#include <algorithm>
#include <utility>

namespace moe::checkpoint {

using enum ModelType::Feature;

/// Transformers has renamed these between versions, so any spelling is taken.
static constexpr const char *layerPrefixes[] = {"model.language_model.layers.",
                                                "language_model.model.layers.",
                                                "language_model.layers.",
                                                "thinker.model.layers.",
                                                "model.layers.",
                                                "backbone.layers.",
                                                "layers."};
static constexpr const char *blockNames[] = {
    "mlp.", "block_sparse_moe.", "feed_forward.", "mixer.", "ffn.", "moe.", ""};

namespace {
class BlockPresenter {
public:
  BlockPresenter(const Config &config, const StoredTensors &stored,
                 const std::string &layerPrefix, int64_t layer,
                 ModelTensors &presented)
      : config(config), type(*config.type), finder(stored),
        layerPrefix(layerPrefix + std::to_string(layer) + "."),
        hasIdTable(layer < config.idTableLayers), presented(presented, layer) {}

  Status present();

private:
  Status presentRouter();
  Status presentSelectionBias();
  Status presentIdTable(const std::string &name);
  Status presentLatent();
  Status presentSeparate(const std::string &suffix, const MatrixSpec &inward);
  Status presentFusedExperts(const std::string &gateUp,
                             const std::string &down);
  Status presentMergedShared(const std::string &gateUp,
                             const std::string &down);
  Status presentShared();
  Status presentBranchNorms();

  Result<Matrices> read(const MatrixSpec &spec) {
    return readMatrices(finder, spec, config.quantization);
  }
  bool isGated() const {
    return !config.architecture->has(Architecture::Ungated);
  }
  /// Of the experts' input and output.
  int64_t outerWidth() const {
    return config.latentWidth ? config.latentWidth : config.hidden;
  }
  bool isTransposed(const std::string &gateUp, const std::string &down) const;
  Result<Matrices> readEachExpert(MatrixSpec leaf);
  Status addMatrix(const std::string &name, const MatrixSpec &spec);
  Status addVector(const std::string &name, const MatrixSpec &spec);
  const Config &config;
  const ModelType &type;
  TensorFinder finder;
  std::string layerPrefix, block;
  bool hasIdTable;
  LayerTensors presented;
};
} // namespace

Status BlockPresenter::addMatrix(const std::string &name,
                                 const MatrixSpec &spec) {
  Result<Matrices> source = read(spec);
  MOE_TRY(source);
  // GGUF keeps the router and the shared expert's gate in f32.
  presented.add(name,
                name.starts_with("ffn_gate_inp") ? widen(*source, spec.columns)
                                                 : *source,
                spec.stacked({spec.rows, spec.columns}),
                {spec.stack.value_or(1), {0, spec.rows}, spec.columns});
  return {};
}

Status BlockPresenter::addVector(const std::string &name,
                                 const MatrixSpec &spec) {
  Result<Matrices> source = readVectors(finder, spec);
  MOE_TRY(source);
  presented.add(name, widen(*source, 1), spec.stacked({spec.rows}),
                {spec.stack.value_or(1), {0, spec.rows}, 1});
  return {};
}

Status BlockPresenter::presentRouter() {
  std::string router =
      finder.complete(block, {"gate.", "router.layer.", "router.gate.",
                              "router.proj.", "router."});
  if (finder.hasPrefix(router + "wg."))
    router += "wg.";
  int64_t experts = config.experts;
  MOE_TRY(addMatrix("ffn_gate_inp.weight",
                    {router + "weight", {}, experts, config.hidden}));
  if (type.has(GptOss))
    MOE_TRY(addVector("ffn_gate_inp.bias", {router + "bias", {}, experts, 1}));
  if (hasIdTable)
    return presentIdTable(router + "tid2eid");
  return config.hasSelectionBias ? presentSelectionBias() : Status();
}

Status BlockPresenter::presentIdTable(const std::string &name) {
  auto table =
      finder.take(name, {"I64", "I32"}, {config.vocabulary, config.used});
  MOE_TRY(table);
  presented.addIds("ffn_gate_tid2eid.weight", **table);
  return {};
}

Status BlockPresenter::presentSelectionBias() {
  std::string name = finder.complete(
      block, {"gate.e_score_correction_bias", "e_score_correction_bias",
              "experts.e_score_correction_bias", "expert_bias",
              "gate.expert_bias", "moe_statics.e_score_correction_bias",
              "gate.moe_statics.e_score_correction_bias", "router_bias"});
  // In other families this name would be a bias of the logits.
  if (type.has(SqrtSoftplus) && finder.find(block + "gate.bias"))
    name = block + "gate.bias";
  if (std::string beside = layerPrefix + "moe.router.expert_bias";
      finder.find(beside))
    name = beside;
  // ERNIE's is a matrix of one row.
  std::optional<int64_t> stack;
  if (name.find("moe_statics") != std::string::npos)
    stack = 1;
  Result<Matrices> source =
      readVectors(finder, {name, stack, config.experts, 1});
  MOE_TRY(source);
  presented.add("exp_probs_b.bias", widen(*source, 1), {config.experts},
                {1, {0, config.experts}, 1});
  return {};
}

Status BlockPresenter::presentLatent() {
  int64_t width = config.latentWidth;
  MOE_TRY(
      addMatrix("ffn_latent_down.weight",
                {block + "fc1_latent_proj.weight", {}, width, config.hidden}));
  return addMatrix(
      "ffn_latent_up.weight",
      {block + "fc2_latent_proj.weight", {}, config.hidden, width});
}

/// `leaf` has the name that follows an expert's number.
Result<Matrices> BlockPresenter::readEachExpert(MatrixSpec leaf) {
  auto parts = std::make_shared<std::vector<Matrices>>();
  for (int64_t expert = 0; expert < config.experts; ++expert) {
    MatrixSpec spec = leaf;
    spec.name = block + "experts." + std::to_string(expert) + leaf.name;
    Result<Matrices> part = read(spec);
    MOE_TRY(part);
    if (expert > 0 && part->format != parts->front().format) {
      // Short blocks hold groups of any size.
      if (std::exchange(leaf.largestBlock, 32) != 32)
        return readEachExpert(leaf);
      return makeError("holds '", spec.name, "' as ", part->format->name,
                       ", but expert 0's as ", parts->front().format->name,
                       "; a layer's experts must share one format");
    }
    parts->push_back(std::move(*part));
  }
  ColumnOrders orders;
  for (const Matrices &part : *parts)
    orders.push_back(part.orders.empty() ? ColumnOrder() : part.orders.front());
  if (std::ranges::none_of(orders, &ColumnOrder::operator bool))
    orders.clear();
  auto stack = [parts](Gather Matrices::*member) {
    return [=](int64_t expert, RowRange range, uint8_t *out) {
      return ((*parts)[expert].*member)(0, range, out);
    };
  };
  return Matrices{
      .format = parts->front().format,
      .gather = stack(&Matrices::gather),
      .factor = parts->front().factor ? stack(&Matrices::factor) : Gather(),
      .orders = orders,
      .sharesScales = std::ranges::all_of(*parts, &Matrices::sharesScales)};
}

/// `inward` has the start of the modules' names. A start of "." follows each
/// expert's number.
Status BlockPresenter::presentSeparate(const std::string &suffix,
                                       const MatrixSpec &inward) {
  bool isEach = inward.name == ".";
  std::string first = isEach ? block + "experts.0." : inward.name;
  auto spell = [&](std::initializer_list<const char *> names) {
    return finder.complete(first, names).substr(first.size());
  };
  Projections parts;
  for (const auto &[part, module] :
       {std::pair{&parts.gate, spell({"gate_proj.", "w1.", "linear_gate."})},
        {&parts.up, spell({"up_proj.", "w3."})},
        {&parts.down, spell({"down_proj.", "w2."})}}) {
    if (part == &parts.gate && !isGated())
      continue;
    MatrixSpec spec{inward.name + module + "weight",
                    isEach ? std::nullopt : inward.stack, inward.rows,
                    inward.columns};
    if (part == &parts.down)
      std::swap(spec.rows, spec.columns);
    Result<Matrices> source = isEach ? readEachExpert(spec) : read(spec);
    MOE_TRY(source);
    *part = *source;
  }
  presented.addProjections(suffix, inward, parts);
  return {};
}

bool BlockPresenter::isTransposed(const std::string &gateUp,
                                  const std::string &down) const {
  if (!type.has(EitherOrder))
    return type.has(Transposed);
  // The two cannot both be square.
  bool asksDown = config.width != config.hidden;
  const StoredTensor *tensor = finder.find(asksDown ? down : gateUp);
  return tensor && tensor->shape.size() == 3 &&
         tensor->shape[1] == config.width;
}

Status BlockPresenter::presentFusedExperts(const std::string &gateUp,
                                           const std::string &down) {
  int64_t experts = config.experts;
  int64_t hidden = outerWidth();
  int64_t width = config.width;
  bool transposed = isTransposed(gateUp, down);
  int64_t rows = isGated() ? 2 * width : width;
  Result<Matrices> both = read({gateUp, experts, rows, hidden, transposed});
  MOE_TRY(both);
  // What is laid out as a GGUF's merged tensor need not be copied.
  if (!isGated() || (both->mapped && !type.has(Interleaved)))
    presented.add(isGated() ? "ffn_gate_up_exps.weight" : "ffn_up_exps.weight",
                  *both, {experts, rows, hidden}, {experts, {0, rows}, hidden});
  else
    presented.addHalves("_exps.weight", *both, {experts, width, hidden},
                        {experts, {0, width}, hidden}, type.has(Interleaved));
  MOE_TRY(addMatrix("ffn_down_exps.weight",
                    {down, experts, hidden, width, transposed}));
  if (!type.has(GptOss))
    return {};

  Result<Matrices> biases =
      readVectors(finder, {gateUp + "_bias", experts, 2 * width, 1});
  MOE_TRY(biases);
  presented.addHalves("_exps.bias", widen(*biases, 1), {experts, width},
                      {experts, {0, width}, 1}, type.has(Interleaved));
  return addVector("ffn_down_exps.bias", {down + "_bias", experts, hidden, 1});
}

Status BlockPresenter::presentMergedShared(const std::string &gateUp,
                                           const std::string &down) {
  MatrixSpec inward{{}, {}, config.sharedWidth, config.hidden};
  Result<Matrices> both = read({gateUp, {}, 2 * inward.rows, inward.columns});
  MOE_TRY(both);
  both->mapped = nullptr;
  Result<Matrices> outward = read({down, {}, inward.columns, inward.rows});
  MOE_TRY(outward);
  presented.addProjections("_shexp", inward,
                           {*both, *both, *outward, inward.rows});
  return {};
}

Status BlockPresenter::presentShared() {
  int64_t hidden = config.hidden;
  if (std::string mlp = layerPrefix + "shared_mlp."; type.has(SharedBeside))
    return presentMergedShared(mlp + "input_linear.weight",
                               mlp + "output_linear.weight");
  if (type.has(SharedDense))
    return presentSeparate(
        "", {layerPrefix + "mlp.", {}, config.sharedWidth, hidden});
  std::string mlp = finder.complete(
      block, {"shared_expert.", "shared_experts.", "shared_mlp."});
  if (finder.hasPrefix(layerPrefix + "share_expert."))
    mlp = layerPrefix + "share_expert.";
  if (hasMatrices(finder, mlp + "gate_up_proj.weight"))
    return presentMergedShared(mlp + "gate_up_proj.weight",
                               mlp + "down_proj.weight");
  MOE_TRY(presentSeparate("_shexp", {mlp, {}, config.sharedWidth, hidden}));
  if (config.architecture->has(Architecture::SharedGate))
    MOE_TRY(addMatrix("ffn_gate_inp_shexp.weight",
                      {block + "shared_expert_gate.weight", {}, 1, hidden}));
  return {};
}

Status BlockPresenter::presentBranchNorms() {
  for (auto [name, stored] :
       {std::pair("ffn_gate_inp.scale", "router.scale"),
        {"ffn_norm.weight", "pre_feedforward_layernorm.weight"},
        {"post_ffw_norm_1.weight", "post_feedforward_layernorm_1.weight"},
        {"pre_ffw_norm_2.weight", "pre_feedforward_layernorm_2.weight"},
        {"post_ffw_norm_2.weight", "post_feedforward_layernorm_2.weight"}})
    MOE_TRY(addVector(name, {block + stored, {}, config.hidden, 1}));
  return addVector("ffn_gate_inp.per_expert_scale",
                   {block + "router.per_expert_scale", {}, config.experts, 1});
}

Status BlockPresenter::present() {
  for (const char *name : blockNames)
    for (const char *part : {"experts.", "gate.", "router."})
      if (block.empty() && finder.hasPrefix(layerPrefix + name + part))
        block = layerPrefix + name;
  // A block under other names must not pass for a dense layer.
  static constexpr const char *expertTensors[] = {"*expert*", "*moe*",
                                                  "*router*"};
  if (block.empty()) {
    // Transformers saves Kimi-Linear's dense layers so.
    bool isDense =
        finder.hasPrefix(layerPrefix + "block_sparse_moe.down_proj.");
    return isDense ? Status()
                   : finder.checkAllTaken(layerPrefix, expertTensors);
  }

  MOE_TRY(presentRouter());
  if (config.latentWidth > 0)
    MOE_TRY(presentLatent());
  std::string fused =
      block + (isGated() ? "experts.gate_up_proj" : "experts.up_proj");
  if (hasMatrices(finder, block + "input_linear.weight"))
    MOE_TRY(presentFusedExperts(block + "input_linear.weight",
                                block + "output_linear.weight"));
  else if (type.has(GptOss) || hasMatrices(finder, fused))
    MOE_TRY(presentFusedExperts(fused, block + "experts.down_proj"));
  else
    MOE_TRY(presentSeparate(
        "_exps", {hasMatrices(finder, block + "down_proj.weight") ? block : ".",
                  config.experts, config.width, outerWidth()}));
  if (config.sharedWidth > 0)
    MOE_TRY(presentShared());
  if (config.architecture->has(Architecture::BranchNorms))
    MOE_TRY(presentBranchNorms());

  static constexpr const char *all[] = {"*"};
  if (block != layerPrefix)
    MOE_TRY(finder.checkAllTaken(block, all));
  return finder.checkAllTaken(layerPrefix, blockTensors);
}

Result<ModelTensors> presentBlocks(const Config &config,
                                   const StoredTensors &stored) {
  const auto *prefix =
      std::ranges::find_if(layerPrefixes, [&](const char *candidate) {
        return TensorFinder(stored).hasPrefix(candidate);
      });
  if (prefix == std::end(layerPrefixes))
    return makeError("has no tensor whose name starts with 'model.layers.'");
  ModelTensors presented;
  for (int64_t layer = 0; layer < config.layers; ++layer)
    MOE_TRY(
        BlockPresenter(config, stored, *prefix, layer, presented).present());
  return presented;
}

} // namespace moe::checkpoint
