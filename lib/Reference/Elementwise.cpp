// The elementwise ops, on one element.

#include "Frame.h"

#include "llvm/ADT/TypeSwitch.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace moe::reference {

using Function = std::function<double(double, double)>;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double softplus(double x) { return x > 20 ? x : std::log1p(std::exp(x)); }

static double silu(double x) { return x * sigmoid(x); }

static double relu(double x) { return x < 0 ? 0 : x; }

static double gelu(double x) {
  double inner = std::sqrt(2 / std::numbers::pi) * x * (1 + 0.044715 * x * x);
  return x / 2 * (1 + std::tanh(inner));
}

static double geluErf(double x) {
  return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
}

static double getValue(FloatAttr attribute) {
  return attribute ? attribute.getValueAsDouble() : 0;
}

static Function getGlu(GluOp glu) {
  return [kind = glu.getKind(), alpha = getValue(glu.getAlphaAttr()),
          limit = getValue(glu.getLimitAttr())](double gate, double up) {
    if (limit > 0) {
      gate = std::min(gate, limit);
      up = std::clamp(up, -limit, limit);
    }
    switch (kind) {
    case GluKind::GeGlu:
      return gelu(gate) * up;
    case GluKind::GeGluErf:
      return geluErf(gate) * up;
    case GluKind::ReGlu:
      return relu(gate) * up;
    case GluKind::SwiGluOai:
      return gate * sigmoid(alpha * gate) * (up + 1);
    case GluKind::SwiGlu:
    case GluKind::SwiGluClamp:
      break;
    }
    return silu(gate) * up;
  };
}

static Function unary(std::function<double(double)> function) {
  return [function = std::move(function)](double x, double) {
    return function(x);
  };
}

static Function getScale(ScaleOp op) {
  return unary([scale = getValue(op.getScaleAttr()),
                bias = getValue(op.getBiasAttr())](double x) {
    return bias == 0 ? x * scale : x * scale + bias;
  });
}

static Function getClamp(ClampOp op) {
  return unary([min = getValue(op.getMinAttr()),
                max = getValue(op.getMaxAttr())](double x) {
    return std::clamp(x, min, max);
  });
}

static Function getFill(FillOp op) {
  return unary([value = getValue(op.getValueAttr())](double) { return value; });
}

Function getScalarFunction(Operation *op) {
  return TypeSwitch<Operation *, Function>(op)
      .Case([](AddOp) { return std::plus<>(); })
      .Case([](SubOp) { return std::minus<>(); })
      .Case([](MulOp) { return std::multiplies<>(); })
      .Case([](DivOp) { return std::divides<>(); })
      .Case<GluOp>(getGlu)
      .Case<ScaleOp>(getScale)
      .Case<ClampOp>(getClamp)
      .Case<FillOp>(getFill)
      .Case([](AbsOp) { return unary([](double x) { return std::fabs(x); }); })
      .Case([](CeilOp) { return unary([](double x) { return std::ceil(x); }); })
      .Case([](ExpOp) { return unary([](double x) { return std::exp(x); }); })
      .Case([](GeluOp) { return unary(gelu); })
      .Case([](GeluErfOp) { return unary(geluErf); })
      .Case([](LogOp) { return unary([](double x) { return std::log(x); }); })
      .Case([](ReluOp) { return unary(relu); })
      .Case([](SigmoidOp) { return unary(sigmoid); })
      .Case([](SiluOp) { return unary(silu); })
      .Case([](SoftplusOp) { return unary(softplus); })
      .Case([](SqrOp) { return unary([](double x) { return x * x; }); })
      .Case([](SqrtOp) { return unary([](double x) { return std::sqrt(x); }); })
      .Case([](TanhOp) { return unary([](double x) { return std::tanh(x); }); })
      .Default(Function());
}

} // namespace moe::reference
