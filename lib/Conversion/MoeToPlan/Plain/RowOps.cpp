// Plain kernels for look-ups and for reductions over a row.

#include "Plain.h"

#include "moe/Format/Rotation.h"

#include <cmath>

using namespace mlir;
using namespace moe::gen;

namespace moe {

/// For a body that loops over a row, which may be T long.
static int64_t rowCost(Value value) {
  return std::max<int64_t>(getShape(value).back(), 1);
}

void lowerPlain(PlanBuilder &builder, AddIdOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &input = kernel.read(op.getInput());
  const TensorRef &bias = kernel.read(op.getBias());
  const TensorRef &ids = kernel.read(op.getIds());
  const TensorRef &result = kernel.write(op.getResult());
  kernel.launch(getShape(op), 1, [&](Index index) {
    Val id = ids(index.drop_back());
    Val x = input(index);
    auto biased = [&] { return x + bias({id, index.back()}); };
    result.store(index, valueIf(inRange(id, bias.size(0)), biased, x));
  });
}

void lowerPlain(PlanBuilder &builder, GetRowsOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &source = kernel.read(op.getSource());
  const TensorRef &ids = kernel.read(op.getIds());
  const TensorRef &result = kernel.write(op.getResult());
  kernel.launch(getShape(op), 1, [&](Index index) {
    Val id = ids(index.drop_back());
    auto element = [&] {
      Index batch = index.take_front(getShape(op.getSource()).size() - 2);
      return source(extend(batch, {id, index.back()}));
    };
    result.store(index, valueIf(inRange(id, source.size(-2)), element, 0));
  });
}

void lowerPlain(PlanBuilder &builder, SetRowsOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &dest = kernel.read(op.getDest());
  const TensorRef &rows = kernel.read(op.getRows());
  const TensorRef &ids = kernel.read(op.getIds());
  const TensorRef &result = kernel.write(op.getResult());
  // Each element looks for its writer, so that equal ids cannot race.
  kernel.launch(getShape(op), rowCost(op.getIds()), [&](Index index) {
    Index batch = index.drop_back(2);
    Val writer = fold(ids.size(-1), wide(-1), [&](Val last, Val i) {
      return select(ids(extend(batch, i)) == index[batch.size()], i, last);
    });
    auto written = [&] { return rows(extend(batch, {writer, index.back()})); };
    result.store(index, valueIf(writer >= 0, written, dest(index)));
  });
}

void lowerPlain(PlanBuilder &builder, RotateOp op) {
  PlainKernel kernel(builder, op);
  const TensorRef &input = kernel.readDense(op.getInput());
  const TensorRef &result = kernel.write(op.getResult());
  SmallVector<int64_t> blocks(getShape(op));
  blocks.back() /= Rotation::size;
  kernel.launch(blocks, Rotation::size, [&](Index index) {
    Vals first = extend(index.drop_back(), index.back() * Rotation::size);
    int alignment = builder.getTarget().isGPU() ? 16 : 4;
    Val given =
        load(vectorOf(Rotation::size, f32()), input.address(first), alignment);
    Vals values;
    for (int i = 0; i < Rotation::size; ++i)
      values.push_back(given[i] * Rotation::signOf(i));
    Rotation::butterflies(values.data());
    store(makeVector(values), result.address(first), alignment);
  });
}

using Element = function_ref<Val(Val)>;

static Val sumOf(Val count, Element element) {
  return fold(count, 0.0, [&](Val sum, Val i) { return sum + element(i); });
}

static Val maxOf(Val count, Element element) {
  return fold(count, -HUGE_VAL,
              [&](Val most, Val i) { return max(most, element(i)); });
}

std::function<Val(Val)> prepareSoftmax(Val count, Element element) {
  Val most = maxOf(count, element);
  Val sum = sumOf(count, [&](Val i) { return exp(element(i) - most); });
  return [=](Val x) { return exp(x - most) / sum; };
}

/// `prepare` reads a row, and gives the function from its elements to those of
/// the result's row.
static void launchRowwise(
    PlanBuilder &builder, Operation *op,
    function_ref<std::function<Val(Val)>(Val count, Element)> prepare) {
  PlainKernel kernel(builder, op);
  Value operand = op->getOperand(0);
  const TensorRef &input = kernel.read(operand);
  const TensorRef &result = kernel.write(op->getResult(0));
  kernel.launch(
      getShape(operand).drop_back(), rowCost(operand), [&](Index row) {
        auto element = [&](Val i) { return input(extend(row, i)); };
        std::function<Val(Val)> finish = prepare(input.size(-1), element);
        forRange(result.size(-1), [&](Val i) {
          result.store(extend(row, i), finish(element(i)));
        });
      });
}

void lowerPlain(PlanBuilder &builder, SoftMaxOp op) {
  launchRowwise(builder, op, prepareSoftmax);
}

void lowerPlain(PlanBuilder &builder, RmsNormOp op) {
  launchRowwise(builder, op, [&](Val count, Element element) {
    Val squares = sumOf(count, [&](Val i) { return element(i) * element(i); });
    Val norm = sqrt(squares / convert(count, f32()) +
                    op.getEpsilon().convertToFloat());
    return [=](Val x) { return x / norm; };
  });
}

void lowerPlain(PlanBuilder &builder, SumRowsOp op) {
  launchRowwise(builder, op, [](Val count, Element element) {
    return [sum = sumOf(count, element)](Val) { return sum; };
  });
}

void lowerPlain(PlanBuilder &builder, Pool1dOp op) {
  launchRowwise(builder, op, [](Val count, Element element) {
    return [most = maxOf(count, element)](Val) { return most; };
  });
}

} // namespace moe
