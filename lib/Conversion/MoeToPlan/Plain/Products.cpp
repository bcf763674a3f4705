// Plain kernels for matrix products and the weighted sum of slots.

#include "Plain.h"

#include "moe/KernelGen/Builder/Scalar.h"

#include <numeric>

using namespace mlir;
using namespace moe::gen;

namespace moe {

static int64_t dotCost(Value input) {
  return std::max<int64_t>(getShape(input).back(), 1);
}

static Val dot(const TensorRef &weight, Index weightRow, const TensorRef &input,
               Index inputRow) {
  return fold(input.size(-1), 0.0, [&](Val sum, Val i) {
    Val factor = weight(extend(weightRow, i));
    return fma(factor, input(extend(inputRow, i)), sum);
  });
}

/// The row of `[T,1,K]` or `[T,k,K]` for an index of `[T,k,N]`.
static Vals slotRow(Value input, Index index) {
  return {index[0], getShape(input)[1] == 1 ? 0 : index[1]};
}

void launchPlainMatMul(PlanBuilder &builder, Value weightValue,
                       Value inputValue, const Placed &placed) {
  PlainKernel kernel(builder, "mul_mat");
  const TensorRef &weight = kernel.read(weightValue);
  const TensorRef &input = kernel.read(inputValue);
  const TensorRef &result = kernel.add(placed, plan::Access::Write);
  kernel.launch(placed.type.getShape(), dotCost(inputValue), [&](Index index) {
    result.store(index, dot(weight, index.take_back(weight.rank() - 1), input,
                            index.drop_back()));
  });
}

void lowerPlain(PlanBuilder &builder, MulMatOp op) {
  launchPlainMatMul(builder, op.getWeight(), op.getInput(),
                    placeResult(builder, op));
}

void lowerPlain(PlanBuilder &builder, MulMatIdOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &weight = kernel.read(op.getWeight());
  const TensorRef &input = kernel.read(op.getInput());
  const TensorRef &ids = kernel.read(op.getIds());
  const TensorRef &result = kernel.write(op.getResult());
  kernel.launch(getShape(op), dotCost(op.getInput()), [&](Index index) {
    Val id = ids(index.drop_back());
    auto product = [&] {
      return dot(weight, {id, index[2]}, input, slotRow(op.getInput(), index));
    };
    result.store(index, valueIf(inRange(id, weight.size(0)), product, 0));
  });
}

Val finishElement(GroupedMatmulOp op, Vals accumulators, ArrayRef<Val> extras,
                  Val expert, Val pair, Val column) {
  auto position = [&](ExtraKind kind) -> Val {
    switch (kind) {
    case ExtraKind::ExpertColumn:
      return wide(expert) * op.getNumColumns() + column;
    case ExtraKind::Expert:
      return expert;
    case ExtraKind::Slot:
      return pair;
    case ExtraKind::Token:
      return op.isDense() ? pair : pair / op.getSort().getNumSlots();
    case ExtraKind::Column:
      return column;
    }
    llvm_unreachable("unknown kind of operand");
  };
  Type type = accumulators.front().type();
  for (auto [i, extra] : llvm::enumerate(extras)) {
    ExtraKind kind = op.getExtraKind(i);
    bool byColumn =
        kind == ExtraKind::ExpertColumn || kind == ExtraKind::Column;
    accumulators.push_back(
        loadAt(byColumn ? type : f32(), extra, position(kind)).as(type));
  }
  return emitEpilogue(op.getEpilogue(), accumulators);
}

void lowerPlain(PlanBuilder &builder, GroupedMatmulOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &input = kernel.read(op.getInput());
  auto weights = llvm::map_to_vector(
      op.getWeights(), [&](Value weight) { return &kernel.read(weight); });
  auto extras = llvm::map_to_vector(
      op.getExtras(), [&](Value extra) { return &kernel.readDense(extra); });
  SortOp sort = op.getSort();
  const TensorRef *ids = sort ? &kernel.read(sort.getIds()) : nullptr;
  const TensorRef &result = kernel.write(op.getResult());

  kernel.launch(getShape(op), dotCost(op.getInput()), [&](Index index) {
    Val column = index.back();
    auto element = [&](Index expert, Index inputRow, Val pair) {
      Vals sums;
      for (auto [weight, first] : llvm::zip(weights, op.getRowOffsets()))
        sums.push_back(
            dot(*weight, extend(expert, column + first), input, inputRow));
      Vals pointers;
      for (const TensorRef *extra : extras)
        pointers.push_back(extra->address({}));
      return finishElement(op, sums, pointers, sort ? expert[0] : 0, pair,
                           column);
    };
    if (!sort)
      return result.store(index, element({}, index[0], index[0]));
    Val id = (*ids)(index.drop_back()) - sort.getFirstExpert();
    auto routed = [&] {
      return element(id, slotRow(op.getInput(), index),
                     index[0] * sort.getNumSlots() + index[1]);
    };
    result.store(index, valueIf(inRange(id, sort.getExperts()), routed, 0));
  });
}

void lowerPlain(PlanBuilder &builder, CombineOp op) {
  PlainKernel kernel(builder, op);
  auto read = [&](Value value) { return &kernel.read(value); };
  const TensorRef &source = kernel.read(op.getSource());
  auto factors = llvm::map_to_vector(op.getFactors(), read);
  auto addends = llvm::map_to_vector(op.getAddends(), read);
  auto matmul = op.getSource().getDefiningOp<GroupedMatmulOp>();
  SortOp sort = matmul ? matmul.getSort() : nullptr;
  const TensorRef *ids = sort ? read(sort.getIds()) : nullptr;
  const TensorRef &result = kernel.write(op.getResult());

  bool useVectors =
      !builder.getTarget().isGPU() && source.hasContiguousRows() &&
      llvm::all_of(addends, std::mem_fn(&TensorRef::hasContiguousRows));
  int lanes = useVectors ? static_cast<int>(std::gcd(op.getWidth(), 32)) : 1;
  kernel.launch({kTokens, op.getWidth() / lanes}, op.getNumSlots() * lanes,
                [&](Index index) {
                  Val token = index[0];
                  Val column = index[1] * lanes;
                  Type type = vectorOf(lanes, f32());
                  auto term = [&](Val slot) {
                    Val value =
                        load(type, source.rank() == 2
                                       ? source.address({token, column})
                                       : source.address({token, slot, column}));
                    for (const TensorRef *factor : factors)
                      value = value * (*factor)({token, slot});
                    if (!sort)
                      return value;
                    // The row of an invalid id is zero, but a factor may be
                    // NaN.
                    Val id = (*ids)({token, slot}) - sort.getFirstExpert();
                    return select(inRange(id, sort.getExperts()), value, 0);
                  };
                  Val sum =
                      fold(op.getNumSlots() - 1, term(0),
                           [&](Val left, Val i) { return left + term(i + 1); });
                  for (const TensorRef *addend : addends)
                    sum = sum + load(type, addend->address({token, column}));
                  result.store({token, column}, sum);
                });
}

} // namespace moe
