#include "EpilogueBuilder.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace moe {

namespace {

/// A tensor from some column on. Under views of a merged gate and up, the same
/// op is needed at two.
using Columns = std::pair<Value, int64_t>;

class EpilogueBuilder {
public:
  EpilogueBuilder(ArrayRef<Operation *> ops, const EpilogueAnalysis &analysis);
  Value build();

private:
  void findFirstColumns();
  Value emit(Operation *op, int64_t column);
  Value emitOperand(Value value, Operation *user, int64_t column);
  Value emitExtra(Extra extra, int64_t column);

  ArrayRef<Operation *> ops;
  Operation *root;
  SmallVector<Accumulator, 2> accumulators;
  GroupedMatmulOp matmul;
  int64_t width;
  Value input;
  /// What multiplied the input's rows, and now multiplies the accumulators.
  Value inputFactor;

  DenseMap<Value, llvm::SmallSetVector<int64_t, 2>> firstColumns;
  DenseMap<Columns, Value> scalars;
  SmallVector<Extra> extras;
  Block body;
  OpBuilder outside;
  OpBuilder inside;
};

} // namespace

EpilogueBuilder::EpilogueBuilder(ArrayRef<Operation *> ops,
                                 const EpilogueAnalysis &analysis)
    : ops(ops), root(ops.back()),
      accumulators(analysis.lookup(root->getResult(0))->accumulators),
      matmul(accumulators.front().matmul),
      width(getShape(root->getResult(0)).back()), input(matmul.getInput()),
      outside(root), inside(root->getContext()) {
  inside.setInsertionPointToEnd(&body);

  // Weighting before the FFN. An earlier epilogue that can apply the factor
  // does so with no change in rounding, so it comes first.
  auto mul = getProducer<MulOp>(input);
  if (!mul || matmul.isDense() || analysis.lookup(mul))
    return;
  int64_t depth = matmul.getDepth();
  Shape perSlot{kTokens, matmul.getSort().getNumSlots(), 1};
  auto inInputShape = [&](unsigned side) {
    return reshapeBroadcast(getShape(mul->getOperand(side)), getShape(mul),
                            getShape(input));
  };
  for (unsigned side : {0, 1}) {
    std::optional<Shape> rows = inInputShape(side);
    if (rows && rows->front() == kTokens && rows->back() == depth &&
        inInputShape(1 - side) == perSlot) {
      input = reshape(outside, mul->getOperand(side), *rows);
      inputFactor = reshape(outside, mul->getOperand(1 - side), perSlot);
      return;
    }
  }
}

static int64_t getShift(Operation *op) {
  auto view = dyn_cast<ViewOp>(op);
  return view ? static_cast<int64_t>(view.getOffset()) / kElementBytes : 0;
}

void EpilogueBuilder::findFirstColumns() {
  firstColumns[root->getResult(0)].insert(0);
  for (Operation *op : llvm::reverse(ops))
    for (int64_t column : firstColumns.lookup(op->getResult(0)))
      for (Value operand : op->getOperands())
        firstColumns[operand].insert(column + getShift(op));
}

/// Drops a reshape that only adds or removes dimensions of size 1.
static Value stripUnitDims(Value value) {
  auto squeeze = [](Value tensor) {
    return llvm::filter_to_vector(getShape(tensor),
                                  [](int64_t size) { return size != 1; });
  };
  Value source = stripReshapes(value);
  return squeeze(source) == squeeze(value) ? source : value;
}

Value EpilogueBuilder::emitExtra(Extra extra, int64_t column) {
  Value value = extra.value;
  if (extra.kind == ExtraKind::Expert) {
    if (llvm::count(getShape(value), 1) + 1 < getTensorType(value).getRank())
      value =
          reshape(outside, value, {getStaticElements(getTensorType(value))});
  } else if (extra.kind == ExtraKind::Column &&
             getStaticElements(getTensorType(value)) == 1) {
    value = RepeatOp::create(outside, value.getLoc(), value,
                             getTypeWithWidth(value, width).getShape());
  } else if (extra.kind == ExtraKind::Column ||
             extra.kind == ExtraKind::ExpertColumn) {
    value = viewColumns(outside, value, column, width);
  }
  value = stripUnitDims(value);

  for (auto [index, known] : llvm::enumerate(extras))
    if (known.kind == extra.kind && known.value == value)
      return body.getArgument(accumulators.size() + index);
  extras.push_back({extra.kind, value});
  return body.addArgument(inside.getF32Type(), value.getLoc());
}

Value EpilogueBuilder::emitOperand(Value value, Operation *user,
                                   int64_t column) {
  if (Value scalar = scalars.lookup({value, column}))
    return scalar;
  int64_t columns = getShape(user->getResult(0)).back();
  return emitExtra(*matchExtra(value, matmul, columns), column);
}

Value EpilogueBuilder::emit(Operation *op, int64_t column) {
  Location location = op->getLoc();
  if (auto product = dyn_cast<GroupedMatmulOp>(op)) {
    Value sum = body.getArgument(
        llvm::find(accumulators, Accumulator{product, column}) -
        accumulators.begin());
    if (!inputFactor)
      return sum;
    return MulOp::create(inside, location, sum,
                         emitOperand(inputFactor, op, 0));
  }
  if (auto view = dyn_cast<ViewOp>(op))
    return scalars.at({view.getSource(), column + getShift(op)});
  if (auto add = dyn_cast<AddIdOp>(op))
    return AddOp::create(
        inside, location, scalars.at({add.getInput(), column}),
        emitExtra({ExtraKind::ExpertColumn, add.getBias()}, column));

  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand, emitOperand(operand, op, column));
  Operation *scalar = inside.clone(*op, mapping);
  scalar->setDiscardableAttrs(inside.getDictionaryAttr({}));
  scalar->getResult(0).setType(inside.getF32Type());
  return scalar->getResult(0);
}

Value EpilogueBuilder::build() {
  if (ops.size() == 1 && !inputFactor)
    return {};
  SmallVector<Value> weights;
  SmallVector<int64_t> rows;
  for (auto [product, column] : accumulators) {
    weights.push_back(product.getWeights().front());
    rows.push_back(product.getRowOffsets().front() + column);
    body.addArgument(inside.getF32Type(), product.getLoc());
  }

  findFirstColumns();
  for (Operation *op : ops) {
    for (int64_t column : firstColumns.at(op->getResult(0))) {
      Value scalar = emit(op, column);
      scalars[{op->getResult(0), column}] = scalar;
    }
  }
  YieldOp::create(inside, root->getLoc(), scalars.at({root->getResult(0), 0}));

  auto fused = GroupedMatmulOp::create(outside, root->getLoc(), input, weights,
                                       rows, width, matmul.getGroups(), extras);
  Block &epilogue = fused.getEpilogue().front();
  for (auto [from, to] :
       llvm::zip(body.getArguments(), epilogue.getArguments()))
    from.replaceAllUsesWith(to);
  epilogue.getOperations().splice(epilogue.end(), body.getOperations());
  return fused;
}

Value buildEpilogue(ArrayRef<Operation *> ops,
                    const EpilogueAnalysis &analysis) {
  return EpilogueBuilder(ops, analysis).build();
}

} // namespace moe
