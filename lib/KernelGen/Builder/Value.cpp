// Types, literals, conversions and vectors.

#include "moe/KernelGen/Builder/Value.h"

#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace moe::gen {

static thread_local ImplicitLocOpBuilder *current = nullptr;

EmissionScope::EmissionScope(ImplicitLocOpBuilder &builder)
    : outer(std::exchange(current, &builder)) {}

EmissionScope::~EmissionScope() { current = outer; }

ImplicitLocOpBuilder &builder() { return *current; }

Type integer(int bits) { return builder().getIntegerType(bits); }
Type f16() { return builder().getF16Type(); }
Type bf16() { return builder().getBF16Type(); }
Type f32() { return builder().getF32Type(); }

Type vectorOf(int lanes, Type element) {
  return lanes == 1 ? element : VectorType::get({lanes}, element);
}

static int lanesOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? static_cast<int>(vector.getNumElements()) : 1;
}

static int elementBits(Type type) {
  return static_cast<int>(getElementTypeOrSelf(type).getIntOrFloatBitWidth());
}

int byteSize(Type type) { return lanesOf(type) * elementBits(type) / 8; }

Type Val::type() const {
  if (const auto *literal = std::get_if<int64_t>(&content))
    return llvm::isInt<32>(*literal) ? i32() : i64();
  return isLiteral() ? f32() : std::get<Value>(content).getType();
}

int Val::lanes() const { return lanesOf(type()); }

static Value splat(Type type, TypedAttr scalar) {
  if (auto vector = dyn_cast<VectorType>(type))
    scalar = DenseElementsAttr::get(vector, scalar);
  return arith::ConstantOp::create(builder(), scalar);
}

static IntegerAttr truncated(Type element, int64_t literal) {
  APInt bits(64, literal, /*isSigned=*/true);
  return IntegerAttr::get(element, bits.trunc(elementBits(element)));
}

Value Val::as(Type type) const {
  Type element = getElementTypeOrSelf(type);
  if (const auto *literal = std::get_if<int64_t>(&content)) {
    if (isa<FloatType>(element))
      return Val(static_cast<double>(*literal)).as(type);
    return splat(type, truncated(element, *literal));
  }
  if (const auto *literal = std::get_if<double>(&content))
    return splat(type, FloatAttr::get(element, *literal));

  Value value = std::get<Value>(content);
  if (value.getType() == type)
    return value;
  if (element.isInteger())
    value = convert(value, element).value();
  if (lanes() != lanesOf(type))
    value = vector::BroadcastOp::create(builder(), type, value);
  return value;
}

Val Val::operator[](int lane) const {
  if (!isa<VectorType>(type()))
    return *this;
  return vector::ExtractOp::create(builder(), value(), lane).getResult();
}

SmallVector<Value> valuesOf(ArrayRef<Val> vals) {
  return llvm::map_to_vector(vals, [](Val val) { return val.value(); });
}

Vals valsOf(ValueRange values) { return {values.begin(), values.end()}; }

Val constantVector(Type element, ArrayRef<int64_t> lanes) {
  if (llvm::all_equal(lanes))
    return constant(vectorOf(static_cast<int>(lanes.size()), element),
                    lanes.front());
  SmallVector<Attribute> attributes;
  for (int64_t lane : lanes)
    attributes.push_back(truncated(element, lane));
  auto type = VectorType::get({static_cast<int64_t>(lanes.size())}, element);
  return arith::ConstantOp::create(builder(),
                                   DenseElementsAttr::get(type, attributes))
      .getResult();
}

template <typename Op>
static Val castLanes(Val a, Type element) {
  return Op::create(builder(), vectorOf(a.lanes(), element), a.value())
      .getResult();
}

Val convertUnsigned(Val a, Type element) {
  int from = elementBits(a.type());
  if (from == elementBits(element))
    return a;
  return from < elementBits(element) ? castLanes<arith::ExtUIOp>(a, element)
                                     : castLanes<arith::TruncIOp>(a, element);
}

Val convert(Val a, Type element) {
  if (a.isLiteral())
    return a.as(element);
  Type from = getElementTypeOrSelf(a.type());
  if (from == element)
    return a;
  bool widens = elementBits(from) < elementBits(element);
  if (from.isInteger() && element.isInteger())
    return widens ? castLanes<arith::ExtSIOp>(a, element)
                  : castLanes<arith::TruncIOp>(a, element);
  if (from.isInteger())
    return castLanes<arith::SIToFPOp>(a, element);
  if (element.isInteger())
    return castLanes<arith::FPToSIOp>(a, element);
  if (elementBits(from) == elementBits(element))
    return convert(convert(a, f32()), element);
  return widens ? castLanes<arith::ExtFOp>(a, element)
                : castLanes<arith::TruncFOp>(a, element);
}

Val bitcast(Val a, Type type) {
  if (a.type() == type)
    return a;
  return kern::BitcastOp::create(builder(), type, a.value()).getResult();
}

Val pin(Val value) {
  return kern::PinOp::create(builder(), value.value()).getResult();
}

Vals pin(ArrayRef<Val> values) {
  return llvm::map_to_vector<4>(values, [](Val value) { return pin(value); });
}

Val makeVector(ArrayRef<Val> lanes) {
  if (lanes.size() == 1)
    return lanes.front();
  Type type = vectorOf(static_cast<int>(lanes.size()), lanes.front().type());
  return vector::FromElementsOp::create(builder(), type, valuesOf(lanes))
      .getResult();
}

Val pickLanes(Val vector, ArrayRef<int64_t> lanes) {
  if (lanes.size() == 1)
    return vector[static_cast<int>(lanes.front())];
  if (vector.lanes() == 1)
    return vector.as(vectorOf(static_cast<int>(lanes.size()), vector.type()));
  Value source = vector.value();
  return vector::ShuffleOp::create(builder(), source, source, lanes)
      .getResult();
}

Val sumLanes(Val vector, int64_t runs) {
  for (int64_t half = vector.lanes() / runs / 2; half > 0; half /= 2) {
    std::array<SmallVector<int64_t>, 2> halves;
    for (int64_t lane = 0; lane < vector.lanes(); ++lane)
      halves[lane / half % 2].push_back(lane);
    vector = pickLanes(vector, halves[0]) + pickLanes(vector, halves[1]);
  }
  return vector;
}

} // namespace moe::gen
