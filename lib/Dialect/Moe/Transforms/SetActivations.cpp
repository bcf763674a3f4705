// Gives a layer's hidden states a 16-bit type at its ports.

#include "Graph.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_SETACTIVATIONSPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

static bool isF32Tensor(Value value) {
  return isTokenMajor(value.getType()) &&
         getTensorType(value).getElementType().isF32();
}

/// Says whether the function had a port to convert.
static bool convertPorts(func::FuncOp function, Type element) {
  Block &body = function.front();
  bool converted = false;
  auto builder = OpBuilder::atBlockBegin(&body);
  for (BlockArgument argument : body.getArguments()) {
    std::string name = getArgumentName(function, argument.getArgNumber());
    if ((name != "x" && name != "router_input") || !isF32Tensor(argument))
      continue;
    auto cast = CastOp::create(builder, argument.getLoc(), argument.getType(),
                               argument);
    argument.replaceAllUsesExcept(cast, cast);
    argument.setType(cast.getType().clone(element));
    converted = true;
  }

  Operation *terminator = body.getTerminator();
  builder.setInsertionPoint(terminator);
  for (OpOperand &result : terminator->getOpOperands()) {
    Value value = result.get();
    if (getResultName(function, result.getOperandNumber()) != "y" ||
        !isF32Tensor(value))
      continue;
    result.set(CastOp::create(builder, value.getLoc(),
                              getTensorType(value).clone(element), value));
    converted = true;
  }
  function.setType(builder.getFunctionType(body.getArgumentTypes(),
                                           terminator->getOperandTypes()));
  return converted;
}

namespace {
struct SetActivations : impl::SetActivationsPassBase<SetActivations> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (type == "f32" || !function.getBody().hasOneBlock())
      return;
    if (type != "f16" && type != "bf16") {
      emitError(function.getLoc(), "activations are f32, f16 or bf16, not '")
          << type << "'";
      return signalPassFailure();
    }
    Builder builder(&getContext());
    if (!convertPorts(function, type == "f16" ? builder.getF16Type()
                                              : builder.getBF16Type())) {
      emitError(function.getLoc(), "cannot set the activations' type: no f32 "
                                   "port is named x, router_input or y");
      signalPassFailure();
    }
  }
};
} // namespace

} // namespace moe
