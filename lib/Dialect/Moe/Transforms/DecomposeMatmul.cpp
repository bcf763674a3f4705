#include "DecomposeMatmul.h"

#include "Graph.h"
#include "SlotMask.h"

#include "mlir/IR/IRMapping.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace moe {

namespace {

/// Computes an epilogue on whole tensors.
class MatmulDecomposer {
public:
  MatmulDecomposer(ImplicitLocOpBuilder &builder, GroupedMatmulOp matmul)
      : b(builder), matmul(matmul), shape(getShape(matmul)) {
    if (SortOp sort = matmul.getSort()) {
      ids = getLocalIds(b, getSlotIds(sort));
      experts = static_cast<int64_t>(sort.getExperts());
    }
  }

  Value decompose();

private:
  void mapAccumulators();
  void mapExtra(unsigned index, Value argument);
  Value emit(Operation &op);
  Value lookUpExperts(Value table);
  Value repeatToResult(Value value);

  ImplicitLocOpBuilder &b;
  GroupedMatmulOp matmul;
  ArrayRef<int64_t> shape;
  Value ids;
  int64_t experts = 0;
  IRMapping tensors;
  /// For each expert_column argument, its table.
  DenseMap<Value, Value> biases;
  /// The scalars whose tensors are zero where an id is invalid.
  DenseSet<Value> zeros;
};

} // namespace

Value MatmulDecomposer::lookUpExperts(Value table) {
  Value repeated = RepeatOp::create(b, reshape(b, table, {1, experts, 1}),
                                    ArrayRef<int64_t>{kTokens, experts, 1});
  return GetRowsOp::create(b, repeated, ids);
}

Value MatmulDecomposer::repeatToResult(Value value) {
  return getShape(value) == shape ? value : RepeatOp::create(b, value, shape);
}

void MatmulDecomposer::mapAccumulators() {
  DenseMap<Value, Value> products;
  for (auto [weight, row, argument] :
       llvm::zip(matmul.getWeights(), matmul.getRowOffsets(),
                 matmul.getEpilogue().getArguments())) {
    Value &product = products[weight];
    if (!product && ids)
      product = MulMatIdOp::create(b, weight, matmul.getInput(), ids);
    else if (!product)
      product = MulMatOp::create(b, weight, matmul.getInput());
    tensors.map(argument, viewColumns(b, product, row, shape.back()));
    zeros.insert(argument);
  }
}

void MatmulDecomposer::mapExtra(unsigned index, Value argument) {
  Value value = matmul.getExtras()[index];
  SmallVector<int64_t> perToken(shape.size(), 1);
  perToken[0] = kTokens;
  switch (matmul.getExtraKind(index)) {
  case ExtraKind::ExpertColumn: {
    Value bias = biases[argument] = reshape(b, value, {experts, shape.back()});
    Value first = tensors.lookup(matmul.getEpilogue().getArgument(0));
    value = AddIdOp::create(b, matmul.getType(), FillOp::create(b, first, 0.0F),
                            bias, ids);
    zeros.insert(argument);
    break;
  }
  case ExtraKind::Expert:
    value = lookUpExperts(value);
    break;
  case ExtraKind::Slot:
    value = reshape(b, value, {kTokens, shape[1], 1});
    break;
  case ExtraKind::Token:
    value = reshape(b, value, perToken);
    break;
  case ExtraKind::Column:
    value = reshape(b, value, {shape.back()});
    break;
  }
  tensors.map(argument, value);
}

Value MatmulDecomposer::emit(Operation &op) {
  SmallVector<Value> operands = llvm::map_to_vector(
      op.getOperands(), [&](Value scalar) { return tensors.lookup(scalar); });
  if (isa<AddOp>(op))
    if (Value bias = biases.lookup(op.getOperand(1)))
      return AddIdOp::create(b, matmul.getType(), repeatToResult(operands[0]),
                             bias, ids);
  if (isa<GluOp>(op))
    for (Value &operand : operands)
      operand = repeatToResult(operand);

  Operation *tensor = b.clone(op);
  tensor->setOperands(operands);
  tensor->getResult(0).setType(
      getBroadcastType(operands.front().getType(), operands.back().getType()));
  return tensor->getResult(0);
}

Value MatmulDecomposer::decompose() {
  Block &epilogue = matmul.getEpilogue().front();
  mapAccumulators();
  for (unsigned i = 0; i < matmul.getExtras().size(); ++i)
    mapExtra(i, epilogue.getArgument(matmul.getWeights().size() + i));
  for (Operation &op : epilogue.without_terminator()) {
    tensors.map(op.getResult(0), emit(op));
    if (givesZero(&op, [&](Value value) { return zeros.contains(value); }))
      zeros.insert(op.getResult(0));
  }
  Value yielded = epilogue.getTerminator()->getOperand(0);
  Value rows = repeatToResult(tensors.lookup(yielded));
  if (!ids || zeros.contains(yielded) || areIdsValid(ids, experts))
    return rows;
  return maskSlots(b, rows, getSlotIds(ids, experts));
}

Value decomposeMatmul(ImplicitLocOpBuilder &builder, GroupedMatmulOp matmul) {
  return MatmulDecomposer(builder, matmul).decompose();
}

} // namespace moe
