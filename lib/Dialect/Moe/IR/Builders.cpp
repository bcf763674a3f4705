// The builders and accessors that TableGen only declares.

#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace moe {

std::string getArgumentName(Operation *function, unsigned index) {
  auto name = cast<FunctionOpInterface>(function).getArgAttrOfType<StringAttr>(
      index, kNameAttr);
  return name ? name.str() : "arg" + std::to_string(index);
}

std::string getResultName(Operation *function, unsigned index) {
  auto name =
      cast<FunctionOpInterface>(function).getResultAttrOfType<StringAttr>(
          index, kNameAttr);
  return name ? name.str() : "result" + std::to_string(index);
}

std::optional<int64_t> getFixedTokens(Operation *function) {
  auto tokens = function->getAttrOfType<IntegerAttr>(kTokensAttr);
  return tokens ? tokens.getValue().trySExtValue() : std::nullopt;
}

void ScaleOp::build(OpBuilder &builder, OperationState &state, Value input,
                    float scale, float bias) {
  build(builder, state, input.getType(), input, builder.getF32FloatAttr(scale),
        bias == 0 ? FloatAttr() : builder.getF32FloatAttr(bias));
}

void ClampOp::build(OpBuilder &builder, OperationState &state, Value input,
                    float min, float max) {
  build(builder, state, input.getType(), input, APFloat(min), APFloat(max));
}

void FillOp::build(OpBuilder &builder, OperationState &state, Value input,
                   float value) {
  build(builder, state, input.getType(), input, APFloat(value));
}

void GluOp::build(OpBuilder &builder, OperationState &state, GluKind kind,
                  Value gate, Value up, float alpha, float limit) {
  bool hasAlpha = kind == GluKind::SwiGluOai;
  bool hasLimit = hasAlpha || kind == GluKind::SwiGluClamp;
  build(builder, state, gate.getType(), kind, gate, up,
        hasAlpha ? builder.getF32FloatAttr(alpha) : FloatAttr(),
        hasLimit ? builder.getF32FloatAttr(limit) : FloatAttr());
}

void WeightOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                     ArrayRef<int64_t> shape, const Format &format) {
  Type element = getElementType(builder.getContext(), format);
  build(builder, state, RankedTensorType::get(shape, element), name);
}

SmallVector<int64_t> WeightOp::getSourceShape() {
  SmallVector<int64_t> shape(getType().getShape());
  shape[0] = static_cast<int64_t>(getSourceExperts().value_or(shape[0]));
  return shape;
}

void ViewOp::build(OpBuilder &builder, OperationState &state, Value source,
                   ArrayRef<int64_t> shape, int64_t offset,
                   ArrayRef<int64_t> strides) {
  build(builder, state, getTensorType(source).clone(shape), source, offset,
        strides);
}

void MulMatOp::build(OpBuilder &builder, OperationState &state, Value weight,
                     Value input) {
  ArrayRef<int64_t> matrix = getShape(weight);
  build(builder, state,
        getTypeWithWidth(input, matrix.size() == 1 ? 1 : matrix[0]), weight,
        input);
}

void MulMatIdOp::build(OpBuilder &builder, OperationState &state, Value weight,
                       Value input, Value ids) {
  SmallVector<int64_t> shape(getShape(ids));
  shape.push_back(getShape(weight)[1]);
  build(builder, state, getTensorType(input).clone(shape), weight, input, ids);
}

void GetRowsOp::build(OpBuilder &builder, OperationState &state, Value source,
                      Value ids) {
  SmallVector<int64_t> shape(getShape(ids));
  shape.push_back(getShape(source).back());
  build(builder, state, getTensorType(source).clone(shape), source, ids);
}

void ArgsortOp::build(OpBuilder &builder, OperationState &state, Value input,
                      SortOrder order) {
  build(builder, state, getTensorType(input).clone(builder.getI32Type()), input,
        order);
}

void RmsNormOp::build(OpBuilder &builder, OperationState &state, Value input,
                      float epsilon) {
  build(builder, state, input.getType(), input, APFloat(epsilon));
}

void RouteOp::build(OpBuilder &builder, OperationState &state,
                    const RouteSpec &spec) {
  // Defaults are left out, so that they do not print.
  auto integer = [&](int64_t value) {
    return value == 1 ? IntegerAttr() : builder.getI64IntegerAttr(value);
  };
  auto real = [&](float value, float standard) {
    return value == standard ? FloatAttr() : builder.getF32FloatAttr(value);
  };
  MLIRContext *context = builder.getContext();
  auto weights = RankedTensorType::get({kTokens, spec.k}, builder.getF32Type());
  build(builder, state, weights.clone(builder.getI32Type()), weights,
        spec.input, spec.router, spec.logitBias, spec.selectionBias,
        spec.givenIds, builder.getI64IntegerAttr(spec.k),
        GatingAttr::get(context, spec.gating),
        spec.rankLogits ? builder.getUnitAttr() : UnitAttr(),
        integer(spec.groups), integer(spec.groupsUsed),
        NormalizationAttr::get(context, spec.normalization),
        real(spec.epsilon, 0), real(spec.scale, 1));
}

int64_t RouteOp::getNumExperts() {
  return getRouter() ? getShape(getRouter())[0] : getShape(getInput())[1];
}

RouteSpec RouteOp::getSpec() {
  return {.input = getInput(),
          .router = getRouter(),
          .logitBias = getLogitBias(),
          .selectionBias = getSelectionBias(),
          .givenIds = getGivenIds(),
          .k = static_cast<int64_t>(getK()),
          .gating = getGating(),
          .rankLogits = getRankLogits(),
          .groups = static_cast<int64_t>(getGroups()),
          .groupsUsed = static_cast<int64_t>(getGroupsUsed()),
          .normalization = getNormalization(),
          .epsilon = getEpsilon().convertToFloat(),
          .scale = getScale().convertToFloat()};
}

void GroupedMatmulOp::build(OpBuilder &builder, OperationState &state,
                            Value input, ValueRange weights,
                            ArrayRef<int64_t> rowOffsets, int64_t columns,
                            Value groups, ArrayRef<Extra> extras) {
  SmallVector<int64_t> shape{kTokens};
  if (groups)
    shape.push_back(groups.getDefiningOp<SortOp>().getNumSlots());
  shape.push_back(columns);

  SmallVector<Value> values;
  SmallVector<int32_t> kinds;
  for (const Extra &extra : extras) {
    values.push_back(extra.value);
    kinds.push_back(static_cast<int32_t>(extra.kind));
  }
  build(builder, state, getTensorType(input).clone(shape), input, weights,
        groups, values, rowOffsets, builder.getI32ArrayAttr(kinds));

  Block &epilogue = state.regions.front()->emplaceBlock();
  for (size_t i = 0; i < weights.size() + extras.size(); ++i)
    epilogue.addArgument(builder.getF32Type(), state.location);
}

SortOp GroupedMatmulOp::getSort() {
  return isDense() ? SortOp() : getGroups().getDefiningOp<SortOp>();
}

ExtraKind GroupedMatmulOp::getExtraKind(unsigned index) {
  return cast<ExtraKindAttr>(getExtraKinds()[index]).getValue();
}

void CombineOp::build(OpBuilder &builder, OperationState &state, Value source,
                      ValueRange factors, ValueRange addends) {
  build(builder, state,
        getTensorType(source).clone({kTokens, getShape(source).back()}), source,
        factors, addends);
}

} // namespace moe
