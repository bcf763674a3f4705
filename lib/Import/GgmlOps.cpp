// Where each ggml op keeps its operands and parameters.

#include "GgmlOps.h"

#include <bit>

using namespace mlir;

namespace moe {

/// Ops that have no parameters, and ggml's operands in ggml's order.
template <typename... Ops>
static Value buildPlain(GraphBuilder &graph, const GgmlTensor &node, Type type,
                        ValueRange sources) {
  Value result;
  ((Ops::getOperationName() == "moe." + node.op
        ? result = graph.make<Ops>(TypeRange(type), sources)
        : Value()),
   ...);
  return result;
}

static float getFloat(const GgmlTensor &node, int index) {
  return std::bit_cast<float>(node.parameters[index]);
}

static Value buildGlu(GraphBuilder &graph, const GgmlTensor &node, GluKind kind,
                      ValueRange sources) {
  Value gate = sources.front();
  Value up = sources.back();
  if (sources.size() == 1) {
    int64_t width = node.extents[0];
    bool swapped = node.parameters[1];
    gate = graph.columns(sources[0], swapped ? width : 0, width);
    up = graph.columns(sources[0], swapped ? 0 : width, width);
  }
  return graph.make<GluOp>(kind, gate, up, getFloat(node, 2),
                           getFloat(node, 3));
}

static bool isMaximumOfRow(const GgmlTensor &node, Value input) {
  auto [kind, window, step, padding] = node.parameters;
  return kind == 0 && window == getShape(input).back() && padding == 0;
}

static Value buildUnary(GraphBuilder &graph, const GgmlTensor &node, Type type,
                        Value input) {
  float first = getFloat(node, 0);
  float second = getFloat(node, 1);
  if (node.op == "scale")
    return graph.make<ScaleOp>(input, first, second);
  if (node.op == "clamp")
    return graph.make<ClampOp>(input, first, second);
  if (node.op == "fill")
    return graph.make<FillOp>(input, first);
  if (node.op == "rms_norm")
    return graph.make<RmsNormOp>(input, first);
  if (node.op == "argsort")
    return graph.make<ArgsortOp>(input, node.parameters[0]
                                            ? SortOrder::Descending
                                            : SortOrder::Ascending);
  // ggml leaves their order open.
  if (node.op == "top_k")
    return graph.topK(input, node.extents[0]);
  if (node.op == "soft_max" && first == 1 && second == 0)
    return graph.apply<SoftMaxOp>(input);
  if (node.op == "pool_1d" && isMaximumOfRow(node, input))
    return graph.make<Pool1dOp>(input);
  return buildPlain<AbsOp, CeilOp, ContOp, CpyOp, ExpOp, GeluErfOp, GeluOp,
                    LogOp, ReluOp, RepeatOp, ReshapeOp, SigmoidOp, SiluOp,
                    SoftplusOp, SqrOp, SqrtOp, SumRowsOp, TanhOp>(graph, node,
                                                                  type, input);
}

Value buildPrimitive(GraphBuilder &graph, const GgmlTensor &node, Type type,
                     ValueRange sources) {
  if (sources.empty())
    return {};
  if (std::optional<GluKind> kind = symbolizeGluKind(node.op))
    return buildGlu(graph, node, *kind, sources);
  if (sources.size() == 1)
    return buildUnary(graph, node, type, sources[0]);
  if (node.op == "set_rows" && sources.size() == 3)
    return graph.apply<SetRowsOp>(sources[2], sources[0], sources[1]);
  // llama.cpp spells a sigmoid silu(x) / x, which would be NaN at zero.
  if (auto silu = sources[0].getDefiningOp<SiluOp>();
      silu && node.op == "div" && silu.getInput() == sources[1])
    return graph.apply<SigmoidOp>(sources[1]);
  // ggml also multiplies activations by each other.
  if (node.op.starts_with("mul_mat") && !sources[0].getDefiningOp<WeightOp>())
    return {};
  return buildPlain<AddIdOp, AddOp, DivOp, GetRowsOp, MulMatIdOp, MulMatOp,
                    MulOp, SubOp>(graph, node, type, sources);
}

} // namespace moe
