#include "DecomposeMatmul.h"

#include "Graph.h"

#include "mlir/IR/IRMapping.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace moe {

/// The ids less the first expert's. Any that f32 rounds stays out of range.
static Value getLocalIds(ImplicitLocOpBuilder &b, SortOp sort) {
  Value ids = sort.getIds();
  if (sort.getFirstExpert() == 0)
    return ids;
  Value floats =
      CpyOp::create(b, getTensorType(ids).clone(b.getF32Type()), ids);
  floats = ScaleOp::create(b, floats, 1.0F,
                           -static_cast<float>(sort.getFirstExpert()));
  return CpyOp::create(b, ids.getType(), floats);
}

namespace {

/// Computes an epilogue on whole tensors.
class MatmulDecomposer {
public:
  MatmulDecomposer(ImplicitLocOpBuilder &builder, GroupedMatmulOp matmul)
      : b(builder), matmul(matmul), shape(getShape(matmul)) {
    if (SortOp sort = matmul.getSort()) {
      ids = getLocalIds(b, sort);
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
  Value zeroInvalidRows(Value rows);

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
    zeros.insert(argument);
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

/// Gathers each row from a table of itself alone, at index 0 or, where its id
/// is invalid, at -1. Multiplying by zero would not clear an infinity.
Value MatmulDecomposer::zeroInvalidRows(Value rows) {
  Value any = RepeatOp::create(
      b,
      viewColumns(b, reshape(b, rows, {kTokens, 1, shape[1] * shape[2]}), 0, 1),
      ArrayRef<int64_t>{kTokens, experts, 1});
  Value isValid = GetRowsOp::create(b, FillOp::create(b, any, 1.0F), ids);
  Value index =
      CpyOp::create(b, getTensorType(isValid).clone(b.getI32Type()),
                    ScaleOp::create(b, isValid, 1.0F, -1.0F).getResult());
  Value tables = reshape(b, rows, {kTokens, shape[1], 1, shape[2]});
  return reshape(b, GetRowsOp::create(b, tables, index), shape);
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
  return zeroInvalidRows(rows);
}

Value decomposeMatmul(ImplicitLocOpBuilder &builder, GroupedMatmulOp matmul) {
  return MatmulDecomposer(builder, matmul).decompose();
}

} // namespace moe
