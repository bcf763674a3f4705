// The operators and mathematical functions of `Val`.

#include "moe/KernelGen/Builder/Value.h"

#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace moe::gen {

static bool isFloat(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

static Type commonType(Val a, Val b) {
  if (a.isLiteral() != b.isLiteral()) {
    auto [literal, typed] = a.isLiteral() ? std::pair(a, b) : std::pair(b, a);
    if (!literal.type().isInteger(64) || isFloat(typed.type()))
      return typed.type();
  }
  if (a.type() == b.type())
    return a.type();
  Type x = getElementTypeOrSelf(a.type());
  Type y = getElementTypeOrSelf(b.type());
  bool takeSecond = isFloat(x) == isFloat(y)
                        ? x.getIntOrFloatBitWidth() < y.getIntOrFloatBitWidth()
                        : isFloat(y);
  return vectorOf(std::max(a.lanes(), b.lanes()), takeSecond ? y : x);
}

template <typename IntegerOp, typename FloatOp = IntegerOp>
static Val binary(Val a, Val b) {
  Type type = commonType(a, b);
  Value x = a.as(type);
  Value y = b.as(type);
  if (isFloat(type))
    return FloatOp::create(builder(), x, y).getResult();
  return builder().createOrFold<IntegerOp>(x, y);
}

Val operator+(Val a, Val b) {
  if (!isa<kern::PointerType>(a.type()))
    return binary<arith::AddIOp, arith::AddFOp>(a, b);
  return kern::OffsetOp::create(builder(), a.value(), b.value()).getResult();
}

Val operator-(Val a, Val b) {
  return binary<arith::SubIOp, arith::SubFOp>(a, b);
}
Val operator*(Val a, Val b) {
  return binary<arith::MulIOp, arith::MulFOp>(a, b);
}
Val operator/(Val a, Val b) {
  return binary<arith::DivUIOp, arith::DivFOp>(a, b);
}
Val operator%(Val a, Val b) { return binary<arith::RemUIOp>(a, b); }
Val operator>>(Val a, Val b) { return binary<arith::ShRUIOp>(a, b); }
Val operator<<(Val a, Val b) { return binary<arith::ShLIOp>(a, b); }
Val operator&(Val a, Val b) { return binary<arith::AndIOp>(a, b); }
Val operator|(Val a, Val b) { return binary<arith::OrIOp>(a, b); }
Val operator^(Val a, Val b) { return binary<arith::XOrIOp>(a, b); }
Val min(Val a, Val b) { return binary<arith::MinSIOp, arith::MinNumFOp>(a, b); }
Val max(Val a, Val b) { return binary<arith::MaxSIOp, arith::MaxNumFOp>(a, b); }

template <typename Op>
static Val unary(Val a) {
  return Op::create(builder(), a.value()).getResult();
}

Val operator-(Val a) {
  return isFloat(a.type()) ? unary<arith::NegFOp>(a) : 0 - a;
}
Val countBits(Val a) { return unary<math::CtPopOp>(a); }
Val abs(Val a) { return unary<math::AbsFOp>(a); }
Val sqrt(Val a) { return unary<math::SqrtOp>(a); }
Val exp(Val a) { return unary<math::ExpOp>(a); }
Val log1p(Val a) { return unary<math::Log1pOp>(a); }
Val tanh(Val a) { return unary<math::TanhOp>(a); }
Val erf(Val a) { return unary<math::ErfOp>(a); }

static Val compare(Val a, Val b, arith::CmpIPredicate integers,
                   arith::CmpFPredicate floats) {
  Type type = commonType(a, b);
  Value x = a.as(type);
  Value y = b.as(type);
  if (isFloat(type))
    return arith::CmpFOp::create(builder(), floats, x, y).getResult();
  return builder().createOrFold<arith::CmpIOp>(integers, x, y);
}

Val operator<(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT);
}
Val operator<=(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE);
}
Val operator==(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ);
}
Val operator!=(Val a, Val b) {
  return compare(a, b, arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE);
}
Val inRange(Val index, Val size) {
  return compare(index, size, arith::CmpIPredicate::ult,
                 arith::CmpFPredicate::OLT);
}

Val select(Val condition, Val then, Val otherwise) {
  Type type = commonType(then, otherwise);
  if (condition.lanes() > 1)
    type = vectorOf(condition.lanes(), getElementTypeOrSelf(type));
  Value x = then.as(type);
  Value y = otherwise.as(type);
  return builder().createOrFold<arith::SelectOp>(condition.value(), x, y);
}

Val fma(Val a, Val b, Val c) {
  Val product = a.as(commonType(a, b));
  Type type = commonType(product, c);
  Value x = product.as(type);
  Value y = b.as(type);
  return math::FmaOp::create(builder(), x, y, c.as(type)).getResult();
}

Val fastDivide(Val a, Val b) {
  Type type = commonType(a, b);
  Value x = a.as(type);
  return arith::DivFOp::create(builder(), x, b.as(type),
                               arith::FastMathFlags::afn)
      .getResult();
}

} // namespace moe::gen
