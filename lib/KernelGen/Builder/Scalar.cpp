#include "moe/KernelGen/Builder/Scalar.h"

#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace moe::gen {

/// `x * sigmoid(gate)`.
static Val gated(Val x, Val gate) { return fastDivide(x, 1 + exp(-gate)); }

Val sigmoid(Val x) { return gated(1.0, x); }

Val softplus(Val x) { return select(x > 20, x, log1p(exp(x))); }

static Val silu(Val x) { return gated(x, x); }

static Val relu(Val x) { return select(x < 0, 0, x); }

static Val gelu(Val x) {
  // (1 + tanh(z)) / 2 is sigmoid(2z), which does not cancel for negative z.
  double twiceRoot = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return gated(x, twiceRoot * x * (1 + 0.044715 * x * x));
}

static Val geluErf(Val x) {
  return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
}

/// Unlike `min` and `max`, these keep a NaN.
static Val atMost(Val x, double limit) { return select(x > limit, limit, x); }

static Val clamp(Val x, double low, double high) {
  return select(x < low, low, atMost(x, high));
}

static Val glu(GluOp op, Val gate, Val up) {
  double limit = op.getLimit() ? op.getLimit()->convertToFloat() : 0;
  switch (op.getKind()) {
  case GluKind::SwiGlu:
    return silu(gate) * up;
  case GluKind::GeGlu:
    return gelu(gate) * up;
  case GluKind::GeGluErf:
    return geluErf(gate) * up;
  case GluKind::ReGlu:
    return relu(gate) * up;
  case GluKind::SwiGluClamp:
    return silu(atMost(gate, limit)) * clamp(up, -limit, limit);
  case GluKind::SwiGluOai: {
    Val limited = atMost(gate, limit);
    Val sharpened = limited * op.getAlphaAttr().getValueAsDouble();
    return gated(limited, sharpened) * (clamp(up, -limit, limit) + 1);
  }
  }
  llvm_unreachable("unknown gated activation");
}

template <typename MathOp>
static Val apply(Val x) {
  return MathOp::create(builder(), x.value()).getResult();
}

Val emitElementwise(Operation *op, ArrayRef<Val> operands) {
  Val x = operands.front();
  Val y = operands.back();
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](AddOp) { return x + y; })
      .Case([&](SubOp) { return x - y; })
      .Case([&](MulOp) { return x * y; })
      .Case([&](DivOp) { return x / y; })
      .Case([&](AbsOp) { return abs(x); })
      .Case([&](CeilOp) { return apply<math::CeilOp>(x); })
      .Case([&](ExpOp) { return exp(x); })
      .Case([&](GeluOp) { return gelu(x); })
      .Case([&](GeluErfOp) { return geluErf(x); })
      .Case([&](LogOp) { return apply<math::LogOp>(x); })
      .Case([&](ReluOp) { return relu(x); })
      .Case([&](SigmoidOp) { return sigmoid(x); })
      .Case([&](SiluOp) { return silu(x); })
      .Case([&](SoftplusOp) { return softplus(x); })
      .Case([&](SqrOp) { return x * x; })
      .Case([&](SqrtOp) { return sqrt(x); })
      .Case([&](TanhOp) { return tanh(x); })
      .Case([&](GluOp gluOp) { return glu(gluOp, x, y); })
      .Case([&](FillOp fill) {
        return constant(x.type(), fill.getValue().convertToFloat());
      })
      .Case([&](ClampOp range) {
        return clamp(x, range.getMin().convertToFloat(),
                     range.getMax().convertToFloat());
      })
      .Case([&](ScaleOp scale) {
        Val scaled = x * scale.getScale().convertToFloat();
        float bias = scale.getBias().convertToFloat();
        return bias == 0 ? scaled : scaled + bias;
      })
      .Default([](Operation *unknown) -> Val {
        llvm::report_fatal_error("no kernel for elementwise op " +
                                 unknown->getName().getStringRef());
      });
}

Val emitEpilogue(Region &epilogue, ArrayRef<Val> arguments) {
  Block &block = epilogue.front();
  DenseMap<Value, Val> emitted;
  for (auto [parameter, argument] : llvm::zip(block.getArguments(), arguments))
    emitted[parameter] = argument;
  for (Operation &op : block.without_terminator()) {
    Vals operands;
    for (Value operand : op.getOperands())
      operands.push_back(emitted.lookup(operand));
    emitted[op.getResult(0)] = emitElementwise(&op, operands);
  }
  return emitted.lookup(block.getTerminator()->getOperand(0));
}

} // namespace moe::gen
