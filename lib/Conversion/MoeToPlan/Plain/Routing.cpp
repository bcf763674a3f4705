// Plain kernels that rank: the argsort, and the router with a token a thread.

#include "Plain.h"

#include "moe/KernelGen/Builder/Rank.h"
#include "moe/KernelGen/Builder/Scalar.h"

#include <cmath>

using namespace mlir;
using namespace moe::gen;

namespace moe {

/// An i64 that is larger the earlier an element sorts, in descending order:
/// ties go to the lowest index, and NaN comes last. No two are equal.
static Val precedence(Val key, Val index) {
  return (wide(rankOf(key)) << 32) | (INT32_MAX - wide(index));
}

static Val indexOf(Val precedence) {
  return INT32_MAX - convert(precedence, i32());
}

using Element = function_ref<Val(Val)>;

/// The precedence of the key that sorts next after `previous`.
static Val findNext(Val count, Element key, Val previous = INT64_MAX) {
  return fold(count, INT64_MIN, [&](Val best, Val i) {
    Val candidate = precedence(key(i), i);
    return max(best, select(candidate < previous, candidate, INT64_MIN));
  });
}

void lowerPlain(PlanBuilder &builder, ArgsortOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &input = kernel.read(op.getInput());
  const TensorRef &result = kernel.write(op.getResult());
  kernel.launch(getShape(op), getShape(op).back(), [&](Index index) {
    Index row = index.drop_back();
    auto precedenceOf = [&](Val i) {
      Val key = input(extend(row, i));
      return precedence(op.getOrder() == SortOrder::Ascending ? -key : key, i);
    };
    Val own = precedenceOf(index.back());
    Val rank = fold(input.size(-1), 0, [&](Val earlier, Val i) {
      return earlier + convertUnsigned(precedenceOf(i) > own, i32());
    });
    result.store(extend(row, rank), convert(index.back(), i32()));
  });
}

namespace {

class Router {
public:
  Router(PlanBuilder &builder, RouteOp op, const Placed &placedLogits)
      : spec(op.getSpec()), experts(op.getNumExperts()), kernel(builder, op),
        logits(kernel.add(placedLogits, plan::Access::Read)),
        logitBias(readIfAny(spec.logitBias)),
        selectionBias(readIfAny(spec.selectionBias)),
        givenIds(readIfAny(spec.givenIds)), ids(kernel.write(op.getIds())),
        weights(kernel.write(op.getWeights())) {
    Type element = placedLogits.type.getElementType();
    if (!givenIds)
      keys = &kernel.scratch("keys", element, {kTokens, experts});
    if (!givenIds && spec.groups > 1)
      groupKeys =
          &kernel.scratch("group_keys", element, {kTokens, spec.groups});
  }

  void launch() {
    kernel.launch({kTokens}, experts * spec.k, [&](Index index) {
      token = index[0];
      gate = prepareGating();
      if (givenIds)
        forRange(spec.k, [&](Val j) {
          ids.store({token, j}, (*givenIds)({token, j}));
        });
      else
        choose();
      weigh();
    });
  }

private:
  const TensorRef *readIfAny(Value value) {
    return value ? &kernel.read(value) : nullptr;
  }

  Val logit(Val expert) const {
    Val product = logits({token, expert});
    return logitBias ? product + (*logitBias)(expert) : product;
  }

  std::function<Val(Val)> prepareGating() const {
    switch (spec.gating) {
    case Gating::Softmax:
      return prepareSoftmax(experts, [&](Val e) { return logit(e); });
    case Gating::Sigmoid:
      return sigmoid;
    case Gating::SqrtSoftplus:
      return [](Val x) { return sqrt(softplus(x)); };
    case Gating::TopKSoftmax:
      return [](Val x) { return x; };
    }
    llvm_unreachable("unknown gating");
  }

  void choose() const {
    forRange(experts, [&](Val e) {
      Val key = spec.rankLogits ? logit(e) : gate(logit(e));
      keys->store({token, e}, selectionBias ? key + (*selectionBias)(e) : key);
    });
    if (groupKeys)
      maskGroups();
    auto key = [&](Val e) { return (*keys)({token, e}); };
    fold(spec.k, INT64_MAX, [&](Val previous, Val j) {
      Val next = findNext(experts, key, previous);
      ids.store({token, j}, indexOf(next));
      return next;
    });
  }

  void maskGroups() const {
    int64_t members = experts / spec.groups;
    forRange(spec.groups, [&](Val group) {
      auto key = [&](Val i) { return (*keys)({token, group * members + i}); };
      Val best = findNext(members, key);
      Val sum = key(indexOf(best));
      if (members > 1)
        sum = sum + key(indexOf(findNext(members, key, best)));
      groupKeys->store({token, group}, sum);
    });
    auto groupKey = [&](Val group) { return (*groupKeys)({token, group}); };
    Val lastUsed = fold(spec.groupsUsed, INT64_MAX, [&](Val previous, Val) {
      return findNext(spec.groups, groupKey, previous);
    });
    forRange(experts, [&](Val e) {
      Val group = e / members;
      ifThen(precedence(groupKey(group), group) < lastUsed,
             [&] { keys->store({token, e}, -HUGE_VAL); });
    });
  }

  void weigh() const {
    auto weight = [&](Val j) { return weights({token, j}); };
    auto update = [&](Element change) {
      forRange(spec.k,
               [&](Val j) { weights.store({token, j}, change(weight(j))); });
    };
    forRange(spec.k, [&](Val j) {
      Val id = ids({token, j});
      auto score = [&] { return gate(logit(id)); };
      weights.store({token, j}, valueIf(inRange(id, experts), score, 0));
    });
    if (spec.gating == Gating::TopKSoftmax)
      update(prepareSoftmax(spec.k, weight));
    if (spec.normalization != Normalization::None) {
      Val sum = fold(spec.k, 0.0, [&](Val s, Val j) { return s + weight(j); });
      Val divisor = spec.normalization == Normalization::Add
                        ? sum + spec.epsilon
                        : select(sum < spec.epsilon, spec.epsilon, sum);
      update([&](Val w) { return w / divisor; });
    }
    if (spec.scale != 1)
      update([&](Val w) { return w * spec.scale; });
  }

  RouteSpec spec;
  int64_t experts;
  PlainKernel kernel;
  const TensorRef &logits;
  const TensorRef *logitBias;
  const TensorRef *selectionBias;
  const TensorRef *givenIds;
  const TensorRef &ids;
  const TensorRef &weights;
  const TensorRef *keys = nullptr;
  const TensorRef *groupKeys = nullptr;
  Val token;
  /// From a logit to its score.
  std::function<Val(Val)> gate;
};

} // namespace

void lowerPlain(PlanBuilder &builder, RouteOp op, MatMulLauncher launchRouter) {
  RankedTensorType type = getTypeWithWidth(op.getInput(), op.getNumExperts());
  if (!op.getRouter())
    return Router(builder, op, {type, builder.getStrided(op.getInput())})
        .launch();
  Placed logits = allocateTensor(builder, "logits", type);
  launchRouter(builder, op.getRouter(), op.getInput(), logits);
  Router(builder, op, logits).launch();
}

} // namespace moe
