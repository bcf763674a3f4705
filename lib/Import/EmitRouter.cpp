// The router, node for node as llama.cpp builds it.

#include "GraphBuilder.h"

#include <cmath>

using namespace mlir;

namespace moe {

using enum Architecture::Feature;

static Value emitLogits(GraphBuilder &graph, const ExpertBlock &block,
                        Value input) {
  if (block.architecture->has(RouterNorm))
    input = graph.make<RmsNormOp>(input, block.normEpsilon);
  if (block.router.inputGain) {
    float scale = 1 / std::sqrt(static_cast<float>(block.hidden));
    input = graph.applyGain(graph.make<ScaleOp>(input, scale),
                            block.router.inputGain);
  }
  return graph.project(block.router.logits, input);
}

static Value emitScores(GraphBuilder &graph, GatingFunction gating,
                        Value logits) {
  switch (gating) {
  case GatingFunction::Softmax:
    return graph.apply<SoftMaxOp>(logits);
  case GatingFunction::Sigmoid:
    return graph.apply<SigmoidOp>(logits);
  case GatingFunction::SqrtSoftplus:
    return graph.apply<SqrtOp>(graph.apply<SoftplusOp>(logits));
  case GatingFunction::TopKSoftmax:
    break;
  }
  return logits;
}

/// Sets the keys outside the best groups to minus infinity.
static Value maskGroups(GraphBuilder &graph, const ExpertBlock &block,
                        Value keys) {
  int64_t groups = block.router.groups;
  int64_t size = block.experts / groups;
  Value grouped = graph.reshape(keys, {kTokens, groups, size});

  Value bestIds = graph.topK(grouped, 2);
  Value best = graph.make<GetRowsOp>(
      graph.reshape(grouped, {kTokens, groups, size, 1}), bestIds);
  Value sums = graph.make<SumRowsOp>(graph.reshape(best, {kTokens, groups, 2}));
  Value keptIds = graph.topK(graph.reshape(sums, {kTokens, groups}),
                             block.router.groupsUsed);

  Value kept = graph.make<GetRowsOp>(grouped, keptIds);
  Value masked = graph.apply<SetRowsOp>(graph.make<FillOp>(grouped, -INFINITY),
                                        kept, keptIds);
  return graph.reshape(masked, {kTokens, block.experts});
}

static Value emitIds(GraphBuilder &graph, const ExpertBlock &block,
                     Value keys) {
  if (block.router.selectionBias)
    keys = graph.make<AddOp>(keys, graph.weight(block.router.selectionBias));
  if (block.router.groups > 1)
    keys = maskGroups(graph, block, keys);
  return graph.topK(keys, block.used);
}

static Value normalize(GraphBuilder &graph, const ExpertBlock &block,
                       Value weights) {
  constexpr float smallestHalf = 0x1p-14F;
  weights = graph.reshape(weights, {kTokens, block.used});
  Value sum = graph.make<SumRowsOp>(weights);
  sum = block.architecture->has(NormAddsEpsilon)
            ? graph.make<ScaleOp>(sum, 1.0F, 1e-20F)
            : graph.make<ClampOp>(sum, smallestHalf, INFINITY);
  return graph.reshape(graph.make<DivOp>(weights, sum),
                       {kTokens, block.used, 1});
}

Routing emitRouter(GraphBuilder &graph, const ExpertBlock &block, Value input,
                   Value tokens) {
  const Router &router = block.router;
  Value logits = emitLogits(graph, block, input);
  Value scores = emitScores(graph, router.gating, logits);
  Value ids =
      router.idTable
          ? graph.make<GetRowsOp>(graph.weight(router.idTable), tokens)
          : emitIds(graph, block,
                    block.architecture->has(RankLogits) ? logits : scores);

  Value weights = graph.make<GetRowsOp>(
      graph.reshape(scores, {kTokens, block.experts, 1}), ids);
  if (router.gating == GatingFunction::TopKSoftmax) {
    weights =
        graph.apply<SoftMaxOp>(graph.reshape(weights, {kTokens, block.used}));
    weights = graph.reshape(weights, {kTokens, block.used, 1});
  }
  if (router.normalize)
    weights = normalize(graph, block, weights);
  if (router.scale != 1)
    weights = graph.make<ScaleOp>(weights, router.scale);
  return {ids, weights};
}

} // namespace moe
