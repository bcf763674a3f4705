// `kern.mma` holds the instruction's own registers, so only types change.

#include "Lowerings.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

using namespace mlir;

namespace moe {

using gen::builder;
using gen::Val;

/// These intrinsics are older than LLVM's bf16, and take it as i16.
static Value operandOf(ValueRange registers, bool isF16) {
  Type type = gen::vectorOf(2 * static_cast<int>(registers.size()),
                            isF16 ? gen::f16() : gen::i16());
  return gen::bitcast(gen::makeVector(gen::valsOf(registers)), type).value();
}

static Value dot(Value a, Value b, Value sum) {
  Val clamps = gen::constant(gen::integer(1), 0);
  return callIntrinsic(gen::f32(), "llvm.amdgcn.fdot2", {a, b, sum, clamps});
}

static Value mfma(Value a, Value b, Value sums, bool isF16) {
  // No broadcast of `a` and no swizzle of `b`.
  Value none = Val(0).value();
  Values operands{a, b, sums, none, none, none};
  if (isF16)
    return ROCDL::mfma_f32_16x16x16f16::create(builder(), sums.getType(),
                                               operands);
  return ROCDL::mfma_f32_16x16x16bf16_1k::create(builder(), sums.getType(),
                                                 operands);
}

static Value wmma(Value a, Value b, Value sums, bool isF16) {
  if (isF16)
    return ROCDL::wmma_f32_16x16x16_f16::create(builder(), sums.getType(), a, b,
                                                sums);
  return ROCDL::wmma_f32_16x16x16_bf16::create(builder(), sums.getType(), a, b,
                                               sums);
}

Values lowerAmdMma(kern::MmaOp op, const Target &target) {
  Value a = operandOf(op.getA(), op.getF16());
  Value b = operandOf(op.getB(), op.getF16());
  Value sums = gen::makeVector(gen::valsOf(op.getSums())).value();
  // Every AMD target has the dot instruction.
  if (op.getSums().size() == 1)
    return {dot(a, b, sums)};
  Val product = target.matrix == Target::Matrix::Mfma
                    ? mfma(a, b, sums, op.getF16())
                    : wmma(a, b, sums, op.getF16());
  Values results;
  for (int lane = 0; lane < product.lanes(); ++lane)
    results.push_back(product[lane].value());
  return results;
}

} // namespace moe
