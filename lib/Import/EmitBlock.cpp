// A layer's function and its experts, node for node as llama.cpp builds them.

#include "GraphBuilder.h"
#include "Signature.h"

#include <cmath>

using namespace mlir;

namespace moe {

using enum Architecture::Feature;
using Shape = GraphBuilder::Shape;

static Value emitSwiGlu(GraphBuilder &graph, const ExpertBlock &block,
                        float limit, Value gate, Value up) {
  if (limit <= 1e-6F)
    return graph.make<GluOp>(GluKind::SwiGlu, gate, up);
  if (block.architecture->has(ClampBeforeSilu))
    return graph.make<GluOp>(GluKind::SwiGluClamp, gate, up, 0.0F, limit);
  up = graph.make<ClampOp>(up, -limit, limit);
  gate = graph.make<ClampOp>(graph.apply<SiluOp>(gate), -INFINITY, limit);
  return graph.make<MulOp>(gate, up);
}

static Value emitSitu(GraphBuilder &graph, const ExpertBlock &block, Value gate,
                      Value up) {
  auto softCap = [&](Value input, float cap) {
    Value squashed = graph.apply<TanhOp>(graph.make<ScaleOp>(input, 1 / cap));
    return graph.make<ScaleOp>(squashed, cap);
  };
  Value capped = softCap(gate, block.situBeta);
  gate = graph.make<MulOp>(capped, graph.apply<SigmoidOp>(gate));
  if (block.situLinearBeta > 0)
    up = softCap(up, block.situLinearBeta);
  return graph.make<MulOp>(gate, up);
}

/// `gate` is null for an architecture that has none.
static Value emitActivation(GraphBuilder &graph, const ExpertBlock &block,
                            float limit, Value gate, Value up) {
  switch (block.architecture->activation) {
  case Activation::Silu:
    return gate ? emitSwiGlu(graph, block, limit, gate, up)
                : graph.apply<SiluOp>(up);
  case Activation::Gelu:
    return gate ? graph.make<GluOp>(GluKind::GeGlu, gate, up)
                : graph.apply<GeluOp>(up);
  case Activation::Relu:
    return gate ? graph.make<GluOp>(GluKind::ReGlu, gate, up)
                : graph.apply<ReluOp>(up);
  case Activation::ReluSquared:
    return graph.apply<SqrOp>(graph.apply<ReluOp>(up));
  case Activation::SiluOai:
    return graph.make<GluOp>(GluKind::SwiGluOai, gate, up, 1.702F, 7.0F);
  case Activation::Situ:
    return emitSitu(graph, block, gate, up);
  }
  llvm_unreachable("every activation is handled");
}

static Value emitFeedForward(GraphBuilder &graph, const ExpertBlock &block,
                             const FeedForward &network, Value input,
                             Value ids = {}) {
  Value up = graph.project(network.up, input, ids);
  Value gate;
  if (network.merged) {
    int64_t width = getShape(up).back() / 2;
    gate = graph.columns(up, 0, width);
    up = graph.columns(up, width, width);
  } else if (network.gate) {
    gate = graph.project(network.gate, input, ids);
  }
  Value hidden = emitActivation(graph, block, network.limit, gate, up);
  return graph.project(network.down, hidden, ids);
}

static Value emitSlotSum(GraphBuilder &graph, Value experts) {
  SmallVector<Value> slots;
  for (int64_t index = 0; index < getShape(experts)[1]; ++index)
    slots.push_back(graph.slot(experts, index));
  Value sum = slots.front();
  if (slots.size() == 1)
    return graph.make<ContOp>(sum, getShape(sum));
  for (Value slot : llvm::drop_begin(slots))
    sum = graph.make<AddOp>(sum, slot);
  return sum;
}

static Value emitRouted(GraphBuilder &graph, const ExpertBlock &block,
                        Value input, Routing routing) {
  input = graph.applyGain(input, block.routed.inputGain);
  if (block.latentDown)
    input = graph.project(block.latentDown, input);
  int64_t width = getShape(input).back();
  input = graph.reshape(input, {kTokens, 1, width});

  bool weighInput = block.architecture->has(WeighInput);
  if (weighInput) {
    input = graph.make<RepeatOp>(input, Shape{kTokens, block.used, width});
    input = graph.make<MulOp>(input, routing.weights);
  }
  Value experts =
      emitFeedForward(graph, block, block.routed, input, routing.ids);
  if (!weighInput)
    experts = graph.make<MulOp>(experts, routing.weights);

  Value sum = emitSlotSum(graph, experts);
  sum = graph.applyNorm(sum, block.latentNorm, block.normEpsilon);
  if (block.latentUp)
    sum = graph.project(block.latentUp, sum);
  return graph.applyNorm(sum, block.routed.outputNorm, block.normEpsilon);
}

static Value addShared(GraphBuilder &graph, const ExpertBlock &block,
                       Value input, Value routed) {
  const Architecture &architecture = *block.architecture;
  Value shared =
      emitFeedForward(graph, block, block.shared,
                      graph.applyGain(input, block.shared.inputGain));
  shared = graph.applyNorm(shared, block.shared.outputNorm, block.normEpsilon);
  if (block.sharedGate) {
    Value logit = graph.project(block.sharedGate, input);
    shared = graph.make<MulOp>(shared, graph.apply<SigmoidOp>(logit));
  }
  Value sum = graph.make<AddOp>(routed, shared);
  if (architecture.sharedSumScale != 1)
    sum = graph.make<ScaleOp>(sum, architecture.sharedSumScale);
  return sum;
}

void emitBlock(ModuleOp module, const ExpertBlock &block,
               bool externalRouting) {
  func::FuncOp function = addLayerFunction(module, block.layer);
  GraphBuilder graph(&function.front(), function.getLoc());
  Type f32 = Float32Type::get(module.getContext());
  Type i32 = IntegerType::get(module.getContext(), 32);
  auto port = [&](StringRef name, Shape shape, Type element) {
    return addArgument(function, name, RankedTensorType::get(shape, element));
  };

  Value x = port("x", {kTokens, block.hidden}, f32);
  if (externalRouting) {
    Value ids = port("ids", {kTokens, block.used}, i32);
    Value weights = port("route_weights", {kTokens, block.used}, f32);
    weights = graph.reshape(weights, {kTokens, block.used, 1});
    return setResults(function, {"y"},
                      emitRouted(graph, block, x, {ids, weights}));
  }

  Value routerInput = block.architecture->has(RouterInput)
                          ? port("router_input", getShape(x), f32)
                          : x;
  Value tokens =
      block.router.idTable ? port("tokens", {kTokens}, i32) : Value();
  Routing routing = emitRouter(graph, block, routerInput, tokens);
  Value y = emitRouted(graph, block, x, routing);
  if (block.shared.down)
    y = addShared(graph, block, x, y);
  setResults(function, {"y", "ids"}, {y, routing.ids});
}

} // namespace moe
