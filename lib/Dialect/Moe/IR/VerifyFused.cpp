// The verifiers of the fused ops.

#include "Verify.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace moe {

/// Checks that `value` has `rank` dimensions, of which the first is T.
static LogicalResult verifyPerToken(Operation *op, const Twine &what,
                                    Value value, size_t rank,
                                    StringRef layout) {
  // No tensor has rank 0, so a static one fails with the same message.
  return verifyRank(op, what, value, hasTokens(getTensorType(value)) ? rank : 0,
                    layout);
}

static LogicalResult verifyWeight(Operation *op, Value weight, size_t rank,
                                  StringRef layout, int64_t depth) {
  return success(
      succeeded(verifyRank(op, "the weight", weight, rank, layout)) &&
      succeeded(verifyMatrix(op, weight, depth)));
}

static LogicalResult verifySelection(RouteOp op, const RouteSpec &spec) {
  if (spec.givenIds) {
    if (spec.selectionBias || spec.rankLogits || spec.groups != 1 ||
        spec.groupsUsed != 1)
      return op.emitOpError("selects nothing when ids are given, so it takes "
                            "no selection_bias, rank_logits or groups");
    return verifyShape(op, "given_ids", spec.givenIds, {kTokens, spec.k});
  }
  int64_t experts = op.getNumExperts();
  if (spec.k > experts)
    return op.emitOpError("cannot choose ")
           << spec.k << " of " << experts << " experts";
  if (spec.groups < 1 || experts % spec.groups != 0 ||
      (spec.groups > 1 && experts / spec.groups < 2))
    return op.emitOpError("cannot divide ")
           << experts << " experts into " << spec.groups
           << " equal groups of two or more";
  if (spec.groupsUsed < 1 || spec.groupsUsed > spec.groups)
    return op.emitOpError("cannot use ")
           << spec.groupsUsed << " of " << spec.groups << " groups";
  return success();
}

LogicalResult RouteOp::verify() {
  RouteSpec spec = getSpec();
  if (failed(verifyPerToken(*this, "the input", spec.input, 2,
                            spec.router ? "[T, H]" : "[T, E]")))
    return failure();
  if (spec.router && failed(verifyWeight(*this, spec.router, 2, "[E, H]",
                                         getShape(spec.input)[1])))
    return failure();
  for (Value bias : {spec.logitBias, spec.selectionBias})
    if (bias && failed(verifyShape(*this, "a bias", bias, {getNumExperts()})))
      return failure();
  if (failed(verifyShape(*this, "the ids", getIds(), {kTokens, spec.k})) ||
      failed(
          verifyShape(*this, "the weights", getWeights(), {kTokens, spec.k})))
    return failure();
  if (!(spec.epsilon >= 0))
    return emitOpError("expects an epsilon of zero or more");
  if (spec.normalization == Normalization::None && spec.epsilon != 0)
    return emitOpError("has an epsilon, but does not normalize");
  return verifySelection(*this, spec);
}

LogicalResult SortOp::verify() {
  if (getExperts() < 1 || getExperts() > INT32_MAX)
    return emitOpError("expects 1 to 2^31-1 experts");
  if (getFirstExpert() > INT32_MAX - getExperts())
    return emitOpError("expects its experts' ids to be from 0 to 2^31-2");
  return verifyPerToken(*this, "the ids", getIds(), 2, "[T, k]");
}

static LogicalResult verifyGroups(Operation *op, Value groups) {
  if (groups.getDefiningOp<SortOp>())
    return success();
  return op->emitOpError("expects its groups to come from moe.sort");
}

LogicalResult SortTablesOp::verify() {
  if (failed(verifyGroups(*this, getGroups())))
    return failure();
  ArrayRef<int64_t> pairs = getShape(getSort().getIds());
  auto experts = static_cast<int64_t>(getSort().getExperts());
  return success(
      succeeded(verifyShape(*this, "the order", getOrder(), pairs)) &&
      succeeded(verifyShape(*this, "the position", getPosition(), pairs)) &&
      succeeded(verifyShape(*this, "the counts", getCounts(), {experts})));
}

static LogicalResult verifyExtra(GroupedMatmulOp op, unsigned index) {
  ExtraKind kind = op.getExtraKind(index);
  SmallVector<int64_t> expected;
  if (kind == ExtraKind::Token) {
    expected = {kTokens};
  } else if (kind == ExtraKind::Column) {
    expected = {op.getNumColumns()};
  } else if (op.isDense()) {
    return op.emitOpError("is dense, so it takes no ")
           << stringifyExtraKind(kind) << " operand";
  } else if (kind == ExtraKind::Slot) {
    expected = {kTokens, op.getSort().getNumSlots()};
  } else {
    expected = {static_cast<int64_t>(op.getSort().getExperts())};
    if (kind == ExtraKind::ExpertColumn)
      expected.push_back(op.getNumColumns());
  }

  auto squeeze = [](ArrayRef<int64_t> shape) {
    return llvm::filter_to_vector(shape,
                                  [](int64_t size) { return size != 1; });
  };
  Value extra = op.getExtras()[index];
  if (squeeze(getShape(extra)) == squeeze(expected))
    return success();
  return verifyShape(op, "the " + stringifyExtraKind(kind) + " operand", extra,
                     expected);
}

static LogicalResult verifyWeights(GroupedMatmulOp op) {
  size_t count = op.getWeights().size();
  if (count < 1 || count > 2 || op.getRowOffsets().size() != count)
    return op.emitOpError("expects one or two weights, and a row for each");
  for (auto [weight, first] : llvm::zip(op.getWeights(), op.getRowOffsets())) {
    if (failed(verifyWeight(op, weight, op.isDense() ? 2 : 3,
                            op.isDense() ? "[R, K]" : "[E, R, K]",
                            op.getDepth())))
      return failure();
    ArrayRef<int64_t> shape = getShape(weight);
    if (!op.isDense() &&
        static_cast<uint64_t>(shape[0]) != op.getSort().getExperts())
      return op.emitOpError("has a weight of ")
             << shape[0] << " experts, but groups for "
             << op.getSort().getExperts();
    int64_t rows = shape[shape.size() - 2];
    if (first < 0 || first > rows - op.getNumColumns())
      return op.emitOpError("reads ")
             << op.getNumColumns() << " rows from row " << first
             << " of a weight that has " << rows;
  }
  return success();
}

LogicalResult GroupedMatmulOp::verify() {
  SmallVector<int64_t> shape{kTokens};
  if (isDense()) {
    if (failed(verifyPerToken(*this, "the input", getInput(), 2, "[T, K]")))
      return failure();
  } else {
    if (failed(verifyGroups(*this, getGroups())) ||
        failed(verifySlotInput(*this, getInput(), getSort().getIds())))
      return failure();
    shape.push_back(getSort().getNumSlots());
  }
  shape.push_back(getNumColumns());
  if (failed(verifyShape(*this, "the result", getResult(), shape)) ||
      failed(verifyWeights(*this)))
    return failure();

  if (getExtraKinds().size() != getExtras().size())
    return emitOpError("expects a kind for each extra operand");
  for (unsigned i = 0; i < getExtras().size(); ++i)
    if (failed(verifyExtra(*this, i)))
      return failure();
  return success();
}

LogicalResult GroupedMatmulOp::verifyRegions() {
  Block &block = getEpilogue().front();
  size_t count = getWeights().size() + getExtras().size();
  if (block.getNumArguments() != count ||
      !llvm::all_of(block.getArgumentTypes(), llvm::IsaPred<Float32Type>))
    return emitOpError("expects an epilogue with ")
           << count << " f32 arguments, one for each weight and extra operand";
  if (!isa<YieldOp>(block.back()))
    return emitOpError("expects its epilogue to end in moe.yield");
  for (Operation &op : block.without_terminator())
    if (!isElementwise(&op))
      return op.emitOpError("is not elementwise, so it cannot be in an "
                            "epilogue");
  return success();
}

LogicalResult CombineOp::verify() {
  size_t rank = getShape(getSource()).size() == 2 ? 2 : 3;
  if (failed(verifyPerToken(*this, "the source", getSource(), rank,
                            "[T, k, W] or [T, W]")))
    return failure();
  for (Value factor : getFactors())
    if (failed(
            verifyShape(*this, "a factor", factor, {kTokens, getNumSlots()})))
      return failure();
  for (Value addend : getAddends())
    if (failed(verifyShape(*this, "an addend", addend, {kTokens, getWidth()})))
      return failure();
  return verifyShape(*this, "the result", getResult(), {kTokens, getWidth()});
}

} // namespace moe
