#include "GraphBuilder.h"

using namespace mlir;

namespace moe {

static constexpr int64_t elementBytes = 4;

static SmallVector<int64_t> getDenseStrides(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides(shape.size(), elementBytes);
  for (size_t axis = shape.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Value GraphBuilder::weight(const Weight &weight) {
  Type element = weight.format
                     ? getElementType(builder.getContext(), *weight.format)
                     : builder.getI32Type();
  return make<WeightOp>(RankedTensorType::get(weight.shape, element),
                        builder.getStringAttr(weight.name));
}

Value GraphBuilder::reshape(Value source, Shape shape) {
  return make<ReshapeOp>(source, shape);
}

Value GraphBuilder::columns(Value source, int64_t first, int64_t count) {
  return make<ViewOp>(source, getTypeWithWidth(source, count).getShape(),
                      first * elementBytes, getDenseStrides(getShape(source)));
}

Value GraphBuilder::slot(Value source, int64_t index) {
  SmallVector<int64_t> strides = getDenseStrides(getShape(source));
  return make<ViewOp>(source, Shape{kTokens, getShape(source)[2]},
                      index * strides[1], Shape{strides[0], strides[2]});
}

Value GraphBuilder::topK(Value source, int64_t k) {
  return columns(make<ArgsortOp>(source), 0, k);
}

Value GraphBuilder::applyGain(Value input, const Weight &gain) {
  return gain ? make<MulOp>(input, weight(gain)) : input;
}

Value GraphBuilder::applyNorm(Value input, const Weight &gain, float epsilon) {
  return gain ? applyGain(make<RmsNormOp>(input, epsilon), gain) : input;
}

Value GraphBuilder::reorder(Value input, const Weight &order, Value ids) {
  int64_t width = getShape(input).back();
  Value picks = ids ? make<GetRowsOp>(weight(order), ids)
                    : make<RepeatOp>(weight(order), Shape{kTokens, width});
  // A row that all slots share is one table for them.
  SmallVector<int64_t> tables(getShape(input));
  SmallVector<int64_t> flat = tables;
  flat.back() = getStaticElements(getTensorType(picks)) /
                (getStaticElements(getTensorType(input)) / width);
  tables.push_back(1);
  return reshape(make<GetRowsOp>(reshape(input, tables), reshape(picks, flat)),
                 getShape(picks));
}

Value GraphBuilder::project(const Projection &projection, Value input,
                            Value ids) {
  const auto &[matrix, scale, bias, order] = projection;
  if (order)
    input = reorder(input, order, ids);
  if (!ids) {
    Value result = applyGain(make<MulMatOp>(weight(matrix), input), scale);
    return bias ? make<AddOp>(result, weight(bias)) : result;
  }

  Value result = make<MulMatIdOp>(weight(matrix), input, ids);
  if (scale) {
    int64_t experts = scale.shape.front();
    Value scales = reshape(weight(scale), {1, experts, 1});
    scales = make<RepeatOp>(scales, Shape{kTokens, experts, 1});
    result = make<MulOp>(result, make<GetRowsOp>(scales, ids));
  }
  return bias ? apply<AddIdOp>(result, weight(bias), ids) : result;
}

} // namespace moe
