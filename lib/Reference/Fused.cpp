// The fused ops, from their definitions and not through their decompositions.

#include "Frame.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace moe::reference {

static void addTo(Frame &frame, Value tensor, Row row) {
  if (tensor)
    for (auto [value, addend] : llvm::zip(row, frame[tensor].values))
      value += addend;
}

static void applyGating(Gating gating, Row row) {
  if (gating == Gating::Softmax)
    softmax(row);
  for (double &value : row) {
    if (gating == Gating::Sigmoid)
      value = sigmoid(value);
    else if (gating == Gating::SqrtSoftplus)
      value = std::sqrt(softplus(value));
  }
}

static void maskGroups(const RouteSpec &spec, Row keys) {
  size_t size = keys.size() / spec.groups;
  std::vector<double> ranks;
  for (int64_t group = 0; group < spec.groups; ++group) {
    Row members = keys.subspan(group * size, size);
    std::vector<int64_t> best = argsort(members, SortOrder::Descending);
    ranks.push_back(members[best[0]] + members[best[1]]);
  }
  std::vector<int64_t> order = argsort(ranks, SortOrder::Descending);
  for (int64_t group : llvm::drop_begin(order, spec.groupsUsed))
    std::ranges::fill(keys.subspan(group * size, size), -HUGE_VAL);
}

static void finishWeights(const RouteSpec &spec, Row weights) {
  if (spec.gating == Gating::TopKSoftmax)
    softmax(weights);
  double divisor = 1;
  if (spec.normalization == Normalization::Clamp)
    divisor = std::max<double>(sum(weights), spec.epsilon);
  else if (spec.normalization == Normalization::Add)
    divisor = sum(weights) + spec.epsilon;
  for (double &weight : weights)
    weight = weight / divisor * spec.scale;
}

static void run(Frame &frame, RouteOp op) {
  RouteSpec spec = op.getSpec();
  int64_t experts = op.getNumExperts();
  Tensor logits = frame[spec.input];
  int64_t tokens = logits.shape[0];
  if (spec.router) {
    logits = {{tokens, experts}, std::vector<double>(tokens * experts)};
    multiply(frame, spec.router, 0, frame[spec.input], nullptr, logits);
  }
  Tensor &ids = frame.define(op.getIds());
  Tensor &weights = frame.define(op.getWeights());
  if (spec.givenIds)
    ids = frame[spec.givenIds];

  for (int64_t token = 0; token < tokens; ++token) {
    Row row = getRow(logits, token);
    addTo(frame, spec.logitBias, row);
    std::vector<double> scores(row.begin(), row.end());
    applyGating(spec.gating, scores);

    if (!spec.givenIds) {
      if (!spec.rankLogits)
        llvm::copy(scores, row.begin());
      addTo(frame, spec.selectionBias, row);
      if (spec.groups > 1)
        maskGroups(spec, row);
      std::copy_n(argsort(row, SortOrder::Descending).begin(), spec.k,
                  getRow(ids, token).begin());
    }
    for (int64_t pair = token * spec.k; pair < (token + 1) * spec.k; ++pair)
      if (auto expert = getId(ids, pair, experts))
        weights.values[pair] = scores[*expert];
    finishWeights(spec, getRow(weights, token));
  }
}

/// Groups are held as each pair's expert.
static void run(Frame &frame, SortOp op) {
  Tensor &experts = frame.define(op.getGroups()) = frame[op.getIds()];
  for (double &id : experts.values)
    id -= static_cast<double>(op.getFirstExpert());
}

static void run(Frame &frame, SortTablesOp op) {
  const Tensor &ids = frame[op.getGroups()];
  Tensor &order = frame.define(op.getOrder());
  Tensor &position = frame.define(op.getPosition());
  Tensor &counts = frame.define(op.getCounts());
  llvm::fill(order.values, -1);
  llvm::fill(position.values, -1);
  int64_t row = 0;
  for (int64_t pair : argsort(ids.values, SortOrder::Ascending)) {
    if (auto expert = getId(ids, pair, counts.shape[0])) {
      ++counts.values[*expert];
      order.values[row] = static_cast<double>(pair);
      position.values[pair] = static_cast<double>(row++);
    }
  }
}

/// The elements of an extra operand that go with one row of the result.
static std::vector<double> readExtra(ExtraKind kind, const Tensor &extra,
                                     const Tensor &result, int64_t row,
                                     int64_t expert) {
  int64_t width = result.shape.back();
  int64_t index = 0;
  switch (kind) {
  case ExtraKind::Column:
    return extra.values;
  case ExtraKind::ExpertColumn:
    return {extra.values.begin() + expert * width,
            extra.values.begin() + (expert + 1) * width};
  case ExtraKind::Expert:
    index = expert;
    break;
  case ExtraKind::Slot:
    index = row;
    break;
  case ExtraKind::Token:
    index = row / (countRows(result) / result.shape[0]);
    break;
  }
  return std::vector<double>(width, extra.values[index]);
}

/// Runs an epilogue on a whole row, given a row for each argument.
static void runEpilogue(Block &epilogue,
                        DenseMap<Value, std::vector<double>> rows, Row result) {
  for (Operation &op : epilogue.without_terminator()) {
    std::vector<double> values(result.size());
    std::ranges::transform(rows.at(op.getOperands().front()),
                           rows.at(op.getOperands().back()), values.begin(),
                           getScalarFunction(&op));
    rows[op.getResult(0)] = std::move(values);
  }
  llvm::copy(rows.at(epilogue.getTerminator()->getOperand(0)), result.begin());
}

static void run(Frame &frame, GroupedMatmulOp op) {
  Tensor &result = frame.define(op.getResult());
  const Tensor *ids = op.isDense() ? nullptr : &frame[op.getGroups()];
  std::vector<Tensor> sums(op.getWeights().size(), result);
  for (auto [weight, first, product] :
       llvm::zip(op.getWeights(), op.getRowOffsets(), sums))
    multiply(frame, weight, first, frame[op.getInput()], ids, product);

  Block &epilogue = op.getEpilogue().front();
  int64_t experts = getShape(op.getWeights().front())[0];
  for (int64_t row = 0; row < countRows(result); ++row) {
    std::optional<int64_t> expert = ids ? getId(*ids, row, experts) : 0;
    if (!expert)
      continue;
    DenseMap<Value, std::vector<double>> rows;
    for (auto [product, argument] : llvm::zip(sums, epilogue.getArguments()))
      llvm::append_range(rows[argument], getRow(product, row));
    for (auto [index, extra] : llvm::enumerate(op.getExtras()))
      rows[epilogue.getArgument(sums.size() + index)] =
          readExtra(op.getExtraKind(index), frame[extra], result, row, *expert);
    runEpilogue(epilogue, std::move(rows), getRow(result, row));
  }
}

static void run(Frame &frame, CombineOp op) {
  Tensor source = frame[op.getSource()];
  for (int64_t row = 0; row < countRows(source); ++row)
    for (Value factor : op.getFactors())
      for (double &value : getRow(source, row))
        value *= frame[factor].values[row];
  if (auto empty = frame.getEmptySlots().lookupFactors(op))
    frame.clearSlots(source, *empty);

  Tensor &result = frame.define(op.getResult());
  int64_t slots = op.getNumSlots();
  for (int64_t row = 0; row < countRows(source); ++row)
    for (auto [total, value] :
         llvm::zip(getRow(result, row / slots), getRow(source, row)))
      total = row % slots == 0 ? value : total + value;
  for (Value addend : op.getAddends())
    addTo(frame, addend, result.values);
}

bool runFused(Frame &frame, Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<CombineOp, GroupedMatmulOp, RouteOp, SortOp, SortTablesOp>(
          [&](auto known) {
            run(frame, known);
            return true;
          })
      .Default(false);
}

} // namespace moe::reference
