#include "RouteSelection.h"

#include "Graph.h"

using namespace mlir;

namespace moe {

bool comesFromArgsort(Value ids) {
  if (auto view = getProducer<ViewOp>(ids))
    ids = view.getSource();
  return getProducer<ArgsortOp>(ids) != nullptr;
}

/// The keys, if each row of `ids` holds the best of a row of them; else null.
static Value matchTopK(Value ids) {
  Value sorted = stripReshapes(ids);
  if (getShape(sorted).back() != getShape(ids).back())
    return {};
  if (auto view = sorted.getDefiningOp<ViewOp>()) {
    if (matchColumns(view) != 0)
      return {};
    sorted = view.getSource();
  }
  auto argsort = sorted.getDefiningOp<ArgsortOp>();
  if (!argsort || argsort.getOrder() != SortOrder::Descending)
    return {};
  return argsort.getInput();
}

/// Whether `ranks` holds the sum of the two best keys of each group in `keys`.
static bool isSumOfBestTwo(Value ranks, Value keys) {
  int64_t groups = getShape(keys)[1];
  int64_t size = getShape(keys)[2];
  auto sum = getProducer<SumRowsOp>(ranks);
  if (!sum || !isRowPerToken(ranks, groups) ||
      getShape(sum.getInput()).back() != 2)
    return false;
  auto best = getProducer<GetRowsOp>(sum.getInput());
  if (!best || stripReshapes(best.getSource()) != stripReshapes(keys) ||
      !llvm::equal(getShape(best.getSource()),
                   ArrayRef<int64_t>{kTokens, groups, size, 1}))
    return false;
  Value sorted = matchTopK(best.getIds());
  return sorted && getShape(sorted).back() == size &&
         stripReshapes(sorted) == stripReshapes(keys);
}

/// The keys before `mask` hid all but the best groups.
static Result<Value> matchGroups(SetRowsOp mask, RouteSpec &spec) {
  auto fill = getProducer<FillOp>(mask.getDest());
  if (!fill || !fill.getValue().isNegInfinity())
    return makeError("groups that are left out must be filled with -inf");
  auto kept = getProducer<GetRowsOp>(mask.getRows());
  if (!kept || getShape(mask).size() != 3 ||
      kept.getSource().getType() != mask.getType() ||
      stripReshapes(kept.getIds()) != stripReshapes(mask.getIds()))
    return makeError("the groups that are kept must return to their places");
  Value ranks = matchTopK(mask.getIds());
  if (!ranks || !isSumOfBestTwo(ranks, kept.getSource()))
    return makeError("groups must be ranked by the sum of their two best keys");
  spec.groups = getShape(mask)[1];
  spec.groupsUsed = getShape(mask.getIds())[1];
  return stripReshapes(kept.getSource());
}

Status matchSelection(Value ids, Value scores, RouteSpec &spec) {
  int64_t experts = getStaticElements(getTensorType(scores));
  Value keys = matchTopK(ids);
  if (!keys || !isRowPerToken(keys, experts))
    return makeError("the ids must be the first columns of a descending "
                     "argsort of each token's ",
                     experts, " keys");
  keys = stripReshapes(keys);
  auto isRanked = [&](Value value) {
    return value == scores || value == spec.input;
  };

  if (auto mask = keys.getDefiningOp<SetRowsOp>(); mask && !isRanked(keys)) {
    Result<Value> unmasked = matchGroups(mask, spec);
    MOE_TRY(unmasked);
    keys = *unmasked;
  }
  if (auto add = keys.getDefiningOp<AddOp>(); add && !isRanked(keys)) {
    if (auto [unbiased, bias] = matchBroadcast(add, {experts}); bias) {
      keys = stripReshapes(unbiased);
      spec.selectionBias = bias;
    }
  }
  if (!isRanked(keys))
    return makeError("experts must be ranked by the scores that weigh them, or "
                     "by their logits, with at most a bias");
  spec.rankLogits = keys != scores;
  return {};
}

} // namespace moe
