// Spells each fused op in primitives, as llama.cpp would.

#include "DecomposeMatmul.h"
#include "Graph.h"

#include <cmath>

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

using Builder = ImplicitLocOpBuilder;

template <typename Op>
static Value apply(Builder &b, Value input) {
  return Op::create(b, input.getType(), input);
}

static Value topK(Builder &b, Value keys, int64_t k) {
  return viewColumns(b, ArgsortOp::create(b, keys), 0, k);
}

/// `rows[..., ids[..., j]]`, with a last dimension of 1.
static Value gather(Builder &b, Value rows, Value ids) {
  SmallVector<int64_t> shape(getShape(rows));
  shape.push_back(1);
  return GetRowsOp::create(b, reshape(b, rows, shape), ids);
}

static Value maskGroups(Builder &b, Value keys, const RouteSpec &spec) {
  int64_t experts = getShape(keys)[1];
  Value groups =
      reshape(b, keys, {kTokens, spec.groups, experts / spec.groups});
  Value best = gather(b, groups, topK(b, groups, 2));
  Value ranks =
      SumRowsOp::create(b, reshape(b, best, {kTokens, spec.groups, 2}));
  Value used =
      topK(b, reshape(b, ranks, {kTokens, spec.groups}), spec.groupsUsed);
  Value hidden = FillOp::create(b, groups, -INFINITY);
  Value kept = GetRowsOp::create(b, groups, used);
  return reshape(b, SetRowsOp::create(b, hidden.getType(), hidden, kept, used),
                 {kTokens, experts});
}

static Value gate(Builder &b, Value logits, Gating gating) {
  switch (gating) {
  case Gating::Softmax:
    return apply<SoftMaxOp>(b, logits);
  case Gating::Sigmoid:
    return apply<SigmoidOp>(b, logits);
  case Gating::SqrtSoftplus:
    return apply<SqrtOp>(b, apply<SoftplusOp>(b, logits));
  case Gating::TopKSoftmax:
    break;
  }
  return logits;
}

static SmallVector<Value> decompose(Builder &b, RouteOp route) {
  RouteSpec spec = route.getSpec();
  Value logits = spec.input;
  if (spec.router)
    logits = MulMatOp::create(b, spec.router, logits);
  if (spec.logitBias)
    logits = AddOp::create(b, logits, spec.logitBias);
  Value scores = gate(b, logits, spec.gating);

  Value ids = spec.givenIds;
  if (!ids) {
    Value keys = spec.rankLogits ? logits : scores;
    if (spec.selectionBias)
      keys = AddOp::create(b, keys, spec.selectionBias);
    if (spec.groups > 1)
      keys = maskGroups(b, keys, spec);
    ids = topK(b, keys, spec.k);
  }

  Value weights = reshape(b, gather(b, scores, ids), {kTokens, spec.k});
  if (spec.gating == Gating::TopKSoftmax)
    weights = apply<SoftMaxOp>(b, weights);
  if (spec.normalization != Normalization::None) {
    Value sum = SumRowsOp::create(b, weights);
    if (spec.normalization == Normalization::Clamp)
      sum = ClampOp::create(b, sum, spec.epsilon, INFINITY);
    else if (spec.epsilon != 0)
      sum = ScaleOp::create(b, sum, 1.0F, spec.epsilon);
    weights = DivOp::create(b, weights, sum);
  }
  if (spec.scale != 1)
    weights = ScaleOp::create(b, weights, spec.scale);
  return {ids, weights};
}

static SmallVector<Value> decompose(Builder &b, CombineOp combine) {
  int64_t slots = combine.getNumSlots();
  Value rows =
      reshape(b, combine.getSource(), {kTokens, slots, combine.getWidth()});
  for (Value factor : combine.getFactors())
    rows = MulOp::create(b, rows, reshape(b, factor, {kTokens, slots, 1}));

  SmallVector<int64_t> strides = getDenseStrides(getShape(rows));
  SmallVector<Value> terms;
  for (int64_t slot = 0; slot < slots; ++slot)
    terms.push_back(ViewOp::create(b, rows, getShape(combine),
                                   slot * strides[1],
                                   {strides[0], kElementBytes}));
  llvm::append_range(terms, combine.getAddends());
  Value sum = terms.front();
  for (Value term : llvm::drop_begin(terms))
    sum = AddOp::create(b, sum, term);
  return {sum};
}

namespace {
struct Decompose : impl::DecomposePassBase<Decompose> {
  void runOnOperation() override {
    for (Operation &op : getOperation().getOps()) {
      Builder b(op.getLoc(), &op);
      if (auto route = dyn_cast<RouteOp>(op))
        op.replaceAllUsesWith(decompose(b, route));
      else if (isa<RotateOp>(op))
        op.replaceAllUsesWith(op.getOperands());
      else if (auto combine = dyn_cast<CombineOp>(op))
        op.replaceAllUsesWith(decompose(b, combine));
      else if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
        matmul.replaceAllUsesWith(decomposeMatmul(b, matmul));
    }
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace moe
