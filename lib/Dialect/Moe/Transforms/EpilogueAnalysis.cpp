#include "EpilogueAnalysis.h"

using namespace mlir;

namespace moe {

/// Whether `matmul` is one product and nothing else. In a slice of the experts
/// the ids are shifted, which the primitives' are not.
static bool isBare(GroupedMatmulOp matmul) {
  if (!matmul.isDense() && matmul.getSort().getFirstExpert() != 0)
    return false;
  Block &epilogue = matmul.getEpilogue().front();
  return epilogue.getNumArguments() == 1 && isa<YieldOp>(epilogue.front());
}

static bool hasExperts(GroupedMatmulOp matmul, int64_t experts) {
  return getShape(matmul.getWeights().front())[0] == experts;
}

std::optional<Extra> matchExtra(Value value, GroupedMatmulOp matmul,
                                int64_t columns) {
  if (broadcastsAs(value, {columns}) || broadcastsAs(value, {1}))
    return Extra{ExtraKind::Column, value};
  SortOp sort = matmul.getSort();
  if (sort && broadcastsAs(value, {kTokens, sort.getNumSlots(), 1})) {
    Value table = matchExpertTable(value, sort.getIds());
    if (table && hasExperts(matmul, getStaticElements(getTensorType(table))))
      return Extra{ExtraKind::Expert, table};
    return Extra{ExtraKind::Slot, value};
  }
  if (sort ? broadcastsAs(value, {kTokens, 1, 1})
           : broadcastsAs(value, {kTokens, 1}))
    return Extra{ExtraKind::Token, value};
  return std::nullopt;
}

EpilogueAnalysis::EpilogueAnalysis(func::FuncOp function) {
  for (Operation &op : function.getOps())
    if (std::optional<Foldable> foldable = visit(&op))
      foldables[op.getResult(0)] = std::move(*foldable);
}

const Foldable *EpilogueAnalysis::lookup(Value value) const {
  auto found = foldables.find(value);
  return found == foldables.end() ? nullptr : &found->second;
}

const Foldable *EpilogueAnalysis::lookupOperand(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  if (isa<ViewOp>(op) || operand.get().getType() == op->getResult(0).getType())
    return lookup(operand.get());
  return nullptr;
}

std::optional<Foldable> EpilogueAnalysis::visit(Operation *op) const {
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
    return isBare(matmul) ? Foldable{{{matmul, 0}}} : std::optional<Foldable>();
  if (isElementwise(op))
    return visitElementwise(op);
  const Foldable *input =
      isa<ViewOp, AddIdOp>(op) ? lookup(op->getOperand(0)) : nullptr;
  if (!input)
    return std::nullopt;

  if (auto add = dyn_cast<AddIdOp>(op)) {
    GroupedMatmulOp matmul = input->getMatmul();
    if (add.getIds() == matmul.getSort().getIds() &&
        hasExperts(matmul, getShape(add.getBias())[0]))
      return *input;
    markUnfused(op, "the bias and the matmul differ in their ids or experts");
    return std::nullopt;
  }

  auto view = cast<ViewOp>(op);
  std::optional<int64_t> first = matchColumns(view);
  if (!first ||
      getShape(view).drop_back() != getShape(view.getSource()).drop_back()) {
    if (!matchSlot(view).source)
      markUnfused(op, "an epilogue follows only a view of adjacent columns");
    return std::nullopt;
  }
  Foldable columns = *input;
  for (Accumulator &accumulator : columns.accumulators)
    accumulator.column += *first;
  return columns;
}

std::optional<Foldable>
EpilogueAnalysis::visitElementwise(Operation *op) const {
  auto miss = [&](StringRef why) {
    markUnfused(op, why);
    return std::nullopt;
  };
  Foldable result;
  SmallVector<Value> others;
  SmallVector<Value> zeros;
  for (OpOperand &operand : op->getOpOperands()) {
    const Foldable *input = lookupOperand(operand);
    if (!input) {
      others.push_back(operand.get());
      continue;
    }
    if (input->keepsZero)
      zeros.push_back(operand.get());
    for (const Accumulator &accumulator : input->accumulators)
      if (!llvm::is_contained(result.accumulators, accumulator))
        result.accumulators.push_back(accumulator);
  }
  if (result.accumulators.empty())
    return std::nullopt;

  GroupedMatmulOp matmul = result.getMatmul();
  GroupedMatmulOp other = result.accumulators.back().matmul;
  if (matmul.getInput() != other.getInput() ||
      matmul.getGroups() != other.getGroups())
    return miss("the operands come from matmuls of different rows");
  if (!llvm::all_equal(llvm::map_range(
          llvm::concat<Value>(matmul.getWeights(), other.getWeights()),
          isRotated)))
    return miss("only one of the products has rotated weights");
  if (result.accumulators.size() > 2)
    return miss("an epilogue takes at most two products");
  for (Value value : others) {
    std::optional<Extra> extra =
        matchExtra(value, matmul, getShape(op->getResult(0)).back());
    if (!extra)
      return miss("an epilogue reads only one number for each token, slot, "
                  "expert or column");
    if (extra->kind == ExtraKind::Expert && isa<AddOp, SubOp>(op))
      zeros.push_back(value);
  }
  result.keepsZero = givesZero(
      op, [&](Value value) { return llvm::is_contained(zeros, value); });
  return result;
}

} // namespace moe
