// ggml's primitives.

#include "Frame.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;

namespace moe::reference {

/// Element `index` of `source`, repeated to `shape`.
static double getRepeated(const Tensor &source, ArrayRef<int64_t> shape,
                          int64_t index) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= source.shape.size(); ++back) {
    int64_t whole = shape[shape.size() - back];
    int64_t part = source.shape[source.shape.size() - back];
    offset += index % whole % part * stride;
    index /= whole;
    stride *= part;
  }
  return source.values[offset];
}

static bool runElementwise(Frame &frame, Operation *op) {
  std::function<double(double, double)> function = getScalarFunction(op);
  if (!function)
    return false;
  const Tensor &lhs = frame[op->getOperands().front()];
  const Tensor &rhs = frame[op->getOperands().back()];
  Tensor &result = frame.define(op->getResult(0));
  for (int64_t i = 0; i < std::ssize(result.values); ++i)
    result.values[i] = function(getRepeated(lhs, result.shape, i),
                                getRepeated(rhs, result.shape, i));
  if (auto slots = frame.getEmptySlots().lookup(op->getResult(0)))
    frame.clearSlots(result, *slots);
  return true;
}

static void run(Frame &frame, RepeatOp op, Tensor &result) {
  const Tensor &source = frame[op.getSource()];
  for (int64_t i = 0; i < std::ssize(result.values); ++i)
    result.values[i] = getRepeated(source, result.shape, i);
}

static void run(Frame &frame, ReshapeOp op, Tensor &result) {
  result.values = frame[op.getSource()].values;
}

static void run(Frame &frame, ContOp op, Tensor &result) {
  result.values = frame[op.getSource()].values;
}

static void run(Frame &frame, TokenCastOp op, Tensor &result) {
  result.values = frame[op.getSource()].values;
}

static void run(Frame &frame, RotateOp op, Tensor &result) {
  result.values = frame[op.getInput()].values;
}

static void run(Frame &frame, ViewOp op, Tensor &result) {
  const Tensor &source = frame[op.getSource()];
  ArrayRef<int64_t> strides = op.getStrides();
  auto offset = static_cast<int64_t>(op.getOffset());
  // With no tokens, a static view of a dynamic source has nothing to read.
  if (source.values.empty())
    return;
  for (int64_t i = 0; i < std::ssize(result.values); ++i) {
    int64_t bytes = offset;
    int64_t rest = i;
    for (size_t dim = strides.size(); dim-- > 0; rest /= result.shape[dim])
      bytes += rest % result.shape[dim] * strides[dim];
    result.values[i] = source.values[bytes / sizeof(float)];
  }
}

static void run(Frame &frame, CpyOp op, Tensor &result) {
  result.values = frame[op.getSource()].values;
  if (op.getType().getElementType().isF32())
    return;
  for (double &value : result.values)
    value = std::isnan(value)
                ? 0
                : std::clamp<double>(std::trunc(value), INT32_MIN, INT32_MAX);
}

void roundTo(Type element, Row values) {
  for (double &value : values) {
    APFloat rounded(value);
    bool isInexact = false;
    rounded.convert(cast<FloatType>(element).getFloatSemantics(),
                    APFloat::rmNearestTiesToEven, &isInexact);
    value = rounded.convertToDouble();
  }
}

static void run(Frame &frame, CastOp op, Tensor &result) {
  result.values = frame[op.getSource()].values;
  if (Type element = op.getType().getElementType(); !element.isF32())
    roundTo(element, result.values);
}

static void run(Frame &frame, MulMatOp op, Tensor &result) {
  multiply(frame, op.getWeight(), 0, frame[op.getInput()], nullptr, result);
}

static void run(Frame &frame, MulMatIdOp op, Tensor &result) {
  multiply(frame, op.getWeight(), 0, frame[op.getInput()], &frame[op.getIds()],
           result);
}

static void run(Frame &frame, AddIdOp op, Tensor &result) {
  result.values = frame[op.getInput()].values;
  const Tensor &bias = frame[op.getBias()];
  for (int64_t row = 0; row < countRows(result); ++row)
    if (auto expert = getId(frame[op.getIds()], row, bias.shape[0]))
      for (auto [value, addend] :
           llvm::zip(getRow(result, row), getRow(bias, *expert)))
        value += addend;
}

/// Calls `visit(index of the id, row of the table)` for each id in range.
static void forEachLookup(const Tensor &table, const Tensor &ids,
                          function_ref<void(int64_t, int64_t)> visit) {
  int64_t rows = table.shape[table.shape.size() - 2];
  for (int64_t i = 0; i < std::ssize(ids.values); ++i)
    if (auto id = getId(ids, i, rows))
      visit(i,
            (table.shape.size() > 2 ? i / ids.shape.back() : 0) * rows + *id);
}

static void run(Frame &frame, GetRowsOp op, Tensor &result) {
  const Tensor &table = frame[op.getSource()];
  forEachLookup(table, frame[op.getIds()], [&](int64_t index, int64_t row) {
    llvm::copy(getRow(table, row), getRow(result, index).begin());
  });
}

static void run(Frame &frame, SetRowsOp op, Tensor &result) {
  result.values = frame[op.getDest()].values;
  const Tensor &rows = frame[op.getRows()];
  forEachLookup(result, frame[op.getIds()], [&](int64_t index, int64_t row) {
    llvm::copy(getRow(rows, index), getRow(result, row).begin());
  });
}

static void runRow(ArgsortOp op, ConstRow input, Row result) {
  llvm::copy(argsort(input, op.getOrder()), result.begin());
}

static void runRow(SoftMaxOp, ConstRow input, Row result) {
  llvm::copy(input, result.begin());
  softmax(result);
}

static void runRow(RmsNormOp op, ConstRow input, Row result) {
  double squares = 0;
  for (double value : input)
    squares += value * value;
  double norm = std::sqrt(squares / static_cast<double>(input.size()) +
                          op.getEpsilonAttr().getValueAsDouble());
  llvm::transform(input, result.begin(), [&](double x) { return x / norm; });
}

static void runRow(SumRowsOp, ConstRow input, Row result) {
  result[0] = sum(input);
}

static void runRow(Pool1dOp, ConstRow input, Row result) {
  result[0] = -HUGE_VAL;
  for (double value : input)
    result[0] = std::fmax(result[0], value);
}

bool runPrimitive(Frame &frame, Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case<AddIdOp, CastOp, ContOp, CpyOp, GetRowsOp, MulMatIdOp, MulMatOp,
            RepeatOp, ReshapeOp, RotateOp, SetRowsOp, TokenCastOp, ViewOp>(
          [&](auto known) {
            run(frame, known, frame.define(known));
            return true;
          })
      .Case<ArgsortOp, Pool1dOp, RmsNormOp, SoftMaxOp, SumRowsOp>(
          [&](auto known) {
            const Tensor &input = frame[known.getInput()];
            Tensor &result = frame.define(known);
            for (int64_t row = 0; row < countRows(input); ++row)
              runRow(known, getRow(input, row), getRow(result, row));
            return true;
          })
      .Default([&](Operation *) { return runElementwise(frame, op); });
}

} // namespace moe::reference
