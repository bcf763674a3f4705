// Fuses routers. Each one gathers the chosen experts' scores, so matching
// starts at that get_rows: back to the logits, then on to the final weights.

#include "Graph.h"
#include "RouteSelection.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_FUSEROUTEPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// The ops that use `value` or a reshape of it.
static SmallVector<Operation *> getConsumers(Value value) {
  SmallVector<Operation *> consumers;
  SmallVector<Value> pending{value};
  while (!pending.empty()) {
    for (Operation *user : pending.pop_back_val().getUsers()) {
      if (isa<ReshapeOp, ContOp>(user))
        pending.push_back(user->getResult(0));
      else
        consumers.push_back(user);
    }
  }
  return consumers;
}

template <typename Op>
static Op getSoleConsumer(Value value) {
  SmallVector<Operation *> consumers = getConsumers(value);
  return consumers.size() == 1 ? dyn_cast<Op>(consumers[0]) : Op();
}

/// Finds the logits behind `scores`, and says whether a gating lies between.
static bool matchGating(Value scores, RouteSpec &spec) {
  Value logits;
  if (auto softmax = scores.getDefiningOp<SoftMaxOp>()) {
    if (isRowPerToken(scores, getStaticElements(softmax.getType())))
      logits = softmax.getInput();
    spec.gating = Gating::Softmax;
  } else if (auto sigmoid = scores.getDefiningOp<SigmoidOp>()) {
    logits = sigmoid.getInput();
    spec.gating = Gating::Sigmoid;
  } else if (auto sqrt = scores.getDefiningOp<SqrtOp>()) {
    if (auto softplus = getProducer<SoftplusOp>(sqrt.getInput()))
      logits = softplus.getInput();
    spec.gating = Gating::SqrtSoftplus;
  }
  spec.input = logits ? stripReshapes(logits) : scores;
  return logits != nullptr;
}

/// The weights after a gating of the chosen logits, or null.
static Value matchLateGating(Value chosen, RouteSpec &spec) {
  if (auto softmax = getSoleConsumer<SoftMaxOp>(chosen);
      softmax && isRowPerToken(softmax, spec.k)) {
    spec.gating = Gating::TopKSoftmax;
    return softmax;
  }
  // An id that is out of range would weigh sigmoid(0) here, and 0 when fused.
  if (auto sigmoid = getSoleConsumer<SigmoidOp>(chosen);
      sigmoid && !spec.givenIds) {
    spec.gating = Gating::Sigmoid;
    spec.rankLogits = true;
    return sigmoid;
  }
  return {};
}

/// The weights divided by the sum that `sum` starts.
static Result<Value> matchNormalization(Value weights, SumRowsOp sum,
                                        RouteSpec &spec) {
  Value divisor = sum;
  Normalization normalization = Normalization::Add;
  float epsilon = 0;
  if (auto clamp = getSoleConsumer<ClampOp>(sum);
      clamp && clamp.getMax().isPosInfinity()) {
    normalization = Normalization::Clamp;
    epsilon = clamp.getMin().convertToFloat();
    divisor = clamp;
  } else if (auto scale = getSoleConsumer<ScaleOp>(sum);
             scale && scale.getScale().isExactlyValue(1)) {
    epsilon = scale.getBias().convertToFloat();
    divisor = scale;
  }
  auto divide = getSoleConsumer<DivOp>(divisor);
  if (!divide || stripReshapes(divide.getLhs()) != weights || !(epsilon >= 0) ||
      !isRowPerToken(sum.getInput(), spec.k))
    return makeError("the sum of the weights must only divide them, after at "
                     "most a lower bound or an epsilon");
  if (getConsumers(weights).size() != 2)
    return makeError("the weights have another user before they are "
                     "normalised");
  spec.normalization = normalization;
  spec.epsilon = epsilon;
  return divide.getResult();
}

/// Follows the weights through their normalisation and scale.
static Value matchTail(Value weights, RouteSpec &spec) {
  SmallVector<Operation *> consumers = getConsumers(weights);
  auto *sum = llvm::find_if(consumers, llvm::IsaPred<SumRowsOp>);
  if (sum != consumers.end()) {
    Result<Value> normalized =
        matchNormalization(weights, cast<SumRowsOp>(*sum), spec);
    if (normalized)
      weights = *normalized;
    else
      markUnfused(*sum, normalized.error().message);
  }
  auto scale = getSoleConsumer<ScaleOp>(weights);
  if (!scale || !scale.getBias().isZero())
    return weights;
  spec.scale = scale.getScale().convertToFloat();
  return scale;
}

static void fuseRoute(GetRowsOp gather) {
  ArrayRef<int64_t> table = getShape(gather.getSource());
  if (table.size() != 3 || table[0] != kTokens || table[2] != 1 ||
      !gather.getType().getElementType().isF32() ||
      getProducer<RepeatOp>(gather.getSource()))
    return;
  Value ids = gather.getIds();
  Value scores = stripReshapes(gather.getSource());
  RouteSpec spec{.k = getShape(ids)[1]};

  bool isGated = matchGating(scores, spec);
  if (!comesFromArgsort(ids))
    spec.givenIds = ids;
  else if (Status matched = matchSelection(ids, scores, spec); !matched)
    return markUnfused(gather, matched.error().message);

  Value weights = isGated ? gather.getResult() : matchLateGating(gather, spec);
  if (!weights) {
    if (!spec.givenIds)
      markUnfused(gather, "the scores must come from softmax, sigmoid or "
                          "sqrt(softplus), or go only into a softmax or "
                          "sigmoid");
    return;
  }
  weights = matchTail(weights, spec);

  // Other users of the ids may come before the gather.
  Value chosen = stripReshapes(ids);
  OpBuilder builder(spec.givenIds ? gather : chosen.getDefiningOp());
  spec.input = reshape(builder, spec.input, {kTokens, table[1]});
  if (spec.selectionBias)
    spec.selectionBias = reshape(builder, spec.selectionBias, {table[1]});
  auto route = RouteOp::create(builder, gather.getLoc(), spec);
  weights.replaceAllUsesWith(
      reshape(builder, route.getWeights(), getShape(weights)));
  if (!spec.givenIds)
    chosen.replaceAllUsesWith(
        reshape(builder, route.getIds(), getShape(chosen)));
}

/// Whether the router alone needs what `producer` makes.
static bool isPrivate(Operation *producer) {
  if (getConsumers(producer->getResult(0)).size() == 1)
    return true;
  markUnfused(producer, "the logits have a user besides the router");
  return false;
}

static void absorbBias(RouteOp route) {
  auto add = getProducer<AddOp>(route.getInput());
  if (!add || route.getLogitBias())
    return;
  int64_t experts = route.getNumExperts();
  auto [logits, bias] = matchBroadcast(add, {experts});
  if (!bias || !isPrivate(add))
    return;
  OpBuilder builder(route);
  route.getInputMutable().set(reshape(builder, logits, {kTokens, experts}));
  route.getLogitBiasMutable().assign(reshape(builder, bias, {experts}));
}

static void absorbProduct(RouteOp route) {
  auto product = getProducer<MulMatOp>(route.getInput());
  if (!product)
    return;
  ArrayRef<int64_t> matrix = getShape(product.getWeight());
  if (matrix.size() != 2 || !isRowPerToken(product.getInput(), matrix[1]) ||
      !isPrivate(product))
    return;
  OpBuilder builder(route);
  route.getInputMutable().set(
      reshape(builder, product.getInput(), {kTokens, matrix[1]}));
  route.getRouterMutable().assign(product.getWeight());
}

namespace {
struct FuseRoute : impl::FuseRoutePassBase<FuseRoute> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    eraseDeadOps(function);
    for (GetRowsOp gather : collect<GetRowsOp>(function))
      fuseRoute(gather);
    // Each step's dead ops would look like users to the next.
    for (auto *absorb : {absorbBias, absorbProduct}) {
      eraseDeadOps(function);
      for (RouteOp route : collect<RouteOp>(function))
        if (!route.getRouter())
          absorb(route);
    }
    eraseDeadOps(function);
  }
};
} // namespace

} // namespace moe
