// Picks an op's plain kernel, and holds those that map elements one to one.

#include "Plain.h"

#include "../Strides.h"
#include "moe/KernelGen/Builder/Scalar.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

static void launchMap(PlanBuilder &builder, Operation *op,
                      function_ref<Val(ArrayRef<Val>)> compute) {
  PlainKernel kernel(builder, op);
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return &kernel.read(operand); });
  const TensorRef &result = kernel.write(op->getResult(0));
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  kernel.launch(shape, 1, [&](Index index) {
    Vals elements;
    for (const TensorRef *operand : operands)
      elements.push_back(operand->repeated(index, shape));
    result.store(index, compute(elements));
  });
}

static Val convertSaturating(Val x, Type element) {
  if (x.type() == element || element.isF32())
    return convert(x, element);
  constexpr double limit = 2147483648.0;
  Val beyond = select(x > 0, INT32_MAX, select(x < 0, INT32_MIN, 0));
  return select(abs(x) < limit, convert(x, element), beyond);
}

/// Rounds to the nearest even. bf16 takes integer steps, because for CPUs LLVM
/// would call a function that older C libraries lack.
static Val narrow(Val x, Type element) {
  if (!element.isBF16())
    return convert(x, element);
  Val bits = bitcast(x, i32());
  Val rounded = bits + 0x7FFF + ((bits >> 16) & 1);
  return convert(select(x != x, bits | 0x400000, rounded) >> 16, i16());
}

void launchCopy(PlanBuilder &builder, Value value, Value destination) {
  RankedTensorType type = getTensorType(value);
  PlainKernel kernel(builder, "copy");
  const TensorRef &source = kernel.read(value);
  const TensorRef &copy = kernel.add({type, getDenseStorage(destination, type)},
                                     plan::Access::Write);
  kernel.launch(type.getShape(), 1, [&](Index index) {
    Type bits = integer(static_cast<int>(type.getElementTypeBitWidth()));
    copy.store(index, load(bits, source.address(index)));
  });
}

LogicalResult lowerToPlainKernels(PlanBuilder &builder, Operation *op) {
  if (isElementwise(op)) {
    launchMap(builder, op,
              [&](ArrayRef<Val> x) { return emitElementwise(op, x); });
    return success();
  }
  LogicalResult status = success();
  TypeSwitch<Operation *>(op)
      .Case([&](RepeatOp) {
        launchMap(builder, op, [](ArrayRef<Val> x) { return x[0]; });
      })
      .Case([&](CpyOp copy) {
        launchMap(builder, op, [&](ArrayRef<Val> x) {
          return convertSaturating(x[0], copy.getType().getElementType());
        });
      })
      .Case([&](CastOp cast) {
        launchMap(builder, op, [&](ArrayRef<Val> x) {
          return narrow(x[0], cast.getType().getElementType());
        });
      })
      .Case([](SortOp) {}) // Its users read its ids.
      .Case<AddIdOp, GetRowsOp, SetRowsOp, RotateOp, SoftMaxOp, RmsNormOp,
            SumRowsOp, Pool1dOp, MulMatOp, MulMatIdOp, GroupedMatmulOp,
            CombineOp, ArgsortOp, RouteOp, SortTablesOp>(
          [&](auto typed) { lowerPlain(builder, typed); })
      .Default([&](Operation *) { status = op->emitOpError("has no kernel"); });
  return status;
}

} // namespace moe
