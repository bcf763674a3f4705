// Maps the names and layouts of a checkpoint's expert blocks to GGUF's.

#include "Blocks.h"

#include "Matrices.h"
#include "moe/Format/Format.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace moe::checkpoint {

using enum ModelType::Feature;

/// Transformers has renamed these between versions, so any spelling is taken.
static constexpr const char *layerPrefixes[] = {"model.language_model.layers.",
                                                "language_model.model.layers.",
                                                "language_model.layers.",
                                                "model.layers.",
                                                "backbone.layers.",
                                                "layers."};
static constexpr const char *blockNames[] = {"mlp.", "block_sparse_moe.",
                                             "feed_forward.", "mixer."};
static constexpr const char *routerNames[] = {"gate.", "router.layer.",
                                              "router.gate.", "router."};

namespace {
/// The matrices that are taken from a stack, and the rows taken from each.
struct Selection {
  int64_t matrices;
  RowRange rows;
  int64_t columns;
  /// Of the matrices that read these ones' results, whose rows then follow it.
  ColumnOrders nextOrders;
};

/// A gate that has no format is absent.
struct Projections {
  Matrices gate, up, down;
  int64_t firstRowOfUp = 0;
};

class BlockPresenter {
public:
  BlockPresenter(const Config &config, const StoredTensors &stored,
                 const std::string &layerPrefix, int64_t layer,
                 ModelTensors &presented)
      : config(config), type(*config.type), finder(stored),
        layerPrefix(layerPrefix + std::to_string(layer) + "."),
        ggufPrefix("blk." + std::to_string(layer) + "."), presented(presented) {
  }

  Status present();

private:
  Status presentRouter();
  Status presentSelectionBias();
  Status presentLatent();
  Status presentSeparate(const std::string &suffix, const MatrixSpec &inward);
  Status presentFusedExperts(const std::string &gateUp,
                             const std::string &down);
  Status presentShared();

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
  void addHalves(const std::string &suffix, const Matrices &source,
                 std::vector<int64_t> shape, Selection half);
  void addProjections(const std::string &suffix, const MatrixSpec &inward,
                      Projections parts);
  void addOrders(const std::string &stem, const ColumnOrders &orders,
                 std::vector<int64_t> shape);
  void add(const std::string &name, const Matrices &source,
           std::vector<int64_t> shape, Selection selection);

  const Config &config;
  const ModelType &type;
  TensorFinder finder;
  std::string layerPrefix, ggufPrefix, block;
  ModelTensors &presented;
};
} // namespace

static TensorData select(const Matrices &source, Selection selection) {
  RowRange rows = selection.rows;
  int64_t rowBytes = source.format->rowBytes(selection.columns);
  if (source.mapped && selection.nextOrders.empty())
    return {source.mapped,
            static_cast<size_t>(selection.matrices * rows.count * rowBytes)};
  auto gather = [=](int64_t first, int64_t count, uint8_t *out) -> Status {
    for (int64_t end = first + count; first < end;) {
      int64_t row = first % rows.count;
      RowRange piece{rows[row], std::min(rows.count - row, end - first),
                     rows.step};
      int64_t matrix = first / rows.count;
      std::vector<int32_t> order;
      if (!selection.nextOrders.empty()) {
        order = selection.nextOrders[matrix].sort(rows.count);
        piece.first = rows.first;
        piece.picks = &order[row];
      }
      MOE_TRY(source.gather(matrix, piece, out));
      first += piece.count;
      out += piece.count * rowBytes;
    }
    return {};
  };
  return {selection.matrices * rows.count, static_cast<size_t>(rowBytes),
          gather};
}

void BlockPresenter::addOrders(const std::string &stem,
                               const ColumnOrders &orders,
                               std::vector<int64_t> shape) {
  if (orders.empty())
    return;
  int64_t columns = shape.back();
  size_t rowBytes = columns * sizeof(int32_t);
  auto gather = [=](int64_t first, int64_t count, uint8_t *out) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(out + i * rowBytes, orders[first + i].sort(columns).data(),
                  rowBytes);
    return Status();
  };
  std::string name = ggufPrefix + stem + ".order";
  shape.erase(shape.end() - 2);
  presented[name] = {name, std::move(shape), "i32", nullptr,
                     TensorData(std::ssize(orders), rowBytes, gather)};
}

void BlockPresenter::add(const std::string &name, const Matrices &source,
                         std::vector<int64_t> shape, Selection selection) {
  std::string stem = name.substr(0, name.rfind('.'));
  addOrders(stem, source.orders, shape);
  presented[ggufPrefix + name] = {ggufPrefix + name, std::move(shape),
                                  std::string(source.format->name),
                                  source.format, select(source, selection)};
  if (source.factor)
    add(stem + ".scale", {findFormat("f32"), source.factor},
        {selection.matrices}, {selection.matrices, {0, 1}, 1});
}

/// `inward` has the extents of the gate. Down's order goes into the rows of
/// gate and up, where it costs nothing. Theirs are equal if a quantiser has
/// chosen them by the input, and one product can then do both.
void BlockPresenter::addProjections(const std::string &suffix,
                                    const MatrixSpec &inward,
                                    Projections parts) {
  auto &[gate, up, down, firstRowOfUp] = parts;
  int64_t count = inward.stack.value_or(1);
  std::vector<int64_t> shape = inward.stacked({inward.rows, inward.columns});
  if (gate.orders == up.orders) {
    addOrders("ffn_gate_up" + suffix, up.orders, shape);
    gate.orders = up.orders = {};
  }
  Selection rows{
      count, {0, inward.rows}, inward.columns, std::exchange(down.orders, {})};
  if (gate.format)
    add("ffn_gate" + suffix + ".weight", gate, shape, rows);
  rows.rows.first = firstRowOfUp;
  add("ffn_up" + suffix + ".weight", up, shape, rows);
  add("ffn_down" + suffix + ".weight", down,
      inward.stacked({inward.columns, inward.rows}),
      {count, {0, inward.columns}, inward.rows});
}

void BlockPresenter::addHalves(const std::string &suffix,
                               const Matrices &source,
                               std::vector<int64_t> shape, Selection half) {
  Matrices unmapped = source;
  unmapped.mapped = nullptr;
  half.rows.step = type.has(Interleaved) ? 2 : 1;
  add("ffn_gate" + suffix, unmapped, shape, half);
  half.rows.first = type.has(Interleaved) ? 1 : half.rows.count;
  add("ffn_up" + suffix, unmapped, std::move(shape), half);
}

Status BlockPresenter::addMatrix(const std::string &name,
                                 const MatrixSpec &spec) {
  Result<Matrices> source = read(spec);
  MOE_TRY(source);
  // GGUF keeps the router and the shared expert's gate in f32.
  add(name,
      name.starts_with("ffn_gate_inp") ? widen(*source, spec.columns) : *source,
      spec.stacked({spec.rows, spec.columns}),
      {spec.stack.value_or(1), {0, spec.rows}, spec.columns});
  return {};
}

Status BlockPresenter::addVector(const std::string &name,
                                 const MatrixSpec &spec) {
  Result<Matrices> source = readVectors(finder, spec);
  MOE_TRY(source);
  add(name, widen(*source, 1), spec.stacked({spec.rows}),
      {spec.stack.value_or(1), {0, spec.rows}, 1});
  return {};
}

Status BlockPresenter::presentRouter() {
  std::string router = block + routerNames[0];
  for (const char *name : routerNames)
    if (hasMatrices(finder, block + name + "weight"))
      router = block + name;
  int64_t experts = config.experts;
  MOE_TRY(addMatrix("ffn_gate_inp.weight",
                    {router + "weight", {}, experts, config.hidden}));
  if (type.has(GptOss))
    MOE_TRY(addVector("ffn_gate_inp.bias", {router + "bias", {}, experts, 1}));
  return config.hasSelectionBias ? presentSelectionBias() : Status();
}

Status BlockPresenter::presentSelectionBias() {
  std::string name = finder.complete(
      block, {"gate.e_score_correction_bias", "e_score_correction_bias",
              "experts.e_score_correction_bias", "expert_bias",
              "gate.expert_bias", "moe_statics.e_score_correction_bias",
              "gate.moe_statics.e_score_correction_bias"});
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
  add("exp_probs_b.bias", widen(*source, 1), {config.experts},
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
  return Matrices{.format = parts->front().format,
                  .gather = stack(&Matrices::gather),
                  .factor = parts->front().factor ? stack(&Matrices::factor)
                                                  : Gather(),
                  .orders = orders};
}

/// `inward` has the start of the modules' names. If it has a stack, that
/// follows each expert's number.
Status BlockPresenter::presentSeparate(const std::string &suffix,
                                       const MatrixSpec &inward) {
  bool numbered = inward.stack && finder.hasPrefix(block + "experts.0.w");
  Projections parts;
  for (auto [part, role, mixtralName] : {std::tuple{&parts.gate, "gate", "w1"},
                                         {&parts.up, "up", "w3"},
                                         {&parts.down, "down", "w2"}}) {
    if (part == &parts.gate && !isGated())
      continue;
    std::string module = numbered ? mixtralName : std::string(role) + "_proj";
    MatrixSpec spec{
        inward.name + module + ".weight", {}, inward.rows, inward.columns};
    if (part == &parts.down)
      std::swap(spec.rows, spec.columns);
    Result<Matrices> source = inward.stack ? readEachExpert(spec) : read(spec);
    MOE_TRY(source);
    *part = *source;
  }
  addProjections(suffix, inward, parts);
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
    add(isGated() ? "ffn_gate_up_exps.weight" : "ffn_up_exps.weight", *both,
        {experts, rows, hidden}, {experts, {0, rows}, hidden});
  else
    addHalves("_exps.weight", *both, {experts, width, hidden},
              {experts, {0, width}, hidden});
  MOE_TRY(addMatrix("ffn_down_exps.weight",
                    {down, experts, hidden, width, transposed}));
  if (!type.has(GptOss))
    return {};

  Result<Matrices> biases =
      readVectors(finder, {gateUp + "_bias", experts, 2 * width, 1});
  MOE_TRY(biases);
  addHalves("_exps.bias", widen(*biases, 1), {experts, width},
            {experts, {0, width}, 1});
  return addVector("ffn_down_exps.bias", {down + "_bias", experts, hidden, 1});
}

Status BlockPresenter::presentShared() {
  int64_t hidden = config.hidden;
  int64_t width = config.sharedWidth;
  if (type.has(SharedBeside)) {
    std::string mlp = layerPrefix + "shared_mlp.";
    Result<Matrices> both =
        read({mlp + "input_linear.weight", {}, 2 * width, hidden});
    MOE_TRY(both);
    both->mapped = nullptr;
    Result<Matrices> down =
        read({mlp + "output_linear.weight", {}, hidden, width});
    MOE_TRY(down);
    addProjections("_shexp", {mlp, {}, width, hidden},
                   {*both, *both, *down, width});
    return {};
  }

  std::string mlp = finder.complete(
      block, {"shared_expert.", "shared_experts.", "shared_mlp."});
  MOE_TRY(presentSeparate("_shexp", {mlp, {}, width, hidden}));
  if (config.architecture->has(Architecture::SharedGate))
    MOE_TRY(addMatrix("ffn_gate_inp_shexp.weight",
                      {block + "shared_expert_gate.weight", {}, 1, hidden}));
  return {};
}

Status BlockPresenter::present() {
  for (const char *name : blockNames)
    for (const char *part : {"experts.", "gate.", "router."})
      if (finder.hasPrefix(layerPrefix + name + part))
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
    MOE_TRY(presentSeparate("_exps",
                            {".", config.experts, config.width, outerWidth()}));
  if (config.sharedWidth > 0)
    MOE_TRY(presentShared());

  static constexpr const char *all[] = {"*"};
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
