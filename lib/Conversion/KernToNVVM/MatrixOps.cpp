#include "Lowerings.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace moe {

using gen::builder;

static Type structOf(ValueRange members) {
  return LLVM::LLVMStructType::getLiteral(builder().getContext(),
                                          llvm::to_vector(members.getTypes()));
}

static Values unpack(Value aggregate, size_t count) {
  Values members;
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i)
    members.push_back(LLVM::ExtractValueOp::create(builder(), aggregate, i));
  return members;
}

/// NVVM has no wgmma with A in registers.
Values lowerWarpgroupMma(kern::WarpgroupMmaOp op) {
  size_t sums = op.getSums().size();
  auto list = [](size_t first, size_t count, StringRef prefix) {
    return llvm::join(
        llvm::map_range(llvm::seq(first, first + count),
                        [&](size_t i) { return (prefix + Twine(i)).str(); }),
        ",");
  };
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.bf16.bf16 "
      "{{{1}}, {{{2}}, ${3}, 1, 1, 1, 0;",
      2 * sums, list(0, sums, "$"), list(2 * sums, 4, "$"), 2 * sums + 4);
  std::string constraints =
      llvm::join(SmallVector<StringRef>(sums, "=f"), ",") + "," +
      list(0, sums, "") + ",r,r,r,r,l";
  Values operands(op.getSums());
  llvm::append_range(operands, op.getA());
  operands.push_back(op.getB());
  return unpack(assembly(structOf(op.getSums()), operands, text, constraints),
                sums);
}

static Values multiply(NVVM::MMATypes type, int64_t depth, ValueRange a,
                       ValueRange b, ValueRange sums) {
  std::optional<NVVM::MMAIntOverflow> overflow;
  if (type == NVVM::MMATypes::s8)
    overflow = NVVM::MMAIntOverflow::wrapped;
  return unpack(NVVM::MmaOp::create(
                    builder(), structOf(sums), a, b, sums, {16, 8, depth},
                    std::nullopt, overflow, std::array{type, type},
                    std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}),
                4);
}

Values lowerIntegerMma(kern::IntegerMmaOp op) {
  return multiply(NVVM::MMATypes::s8, 16 * llvm::range_size(op.getB()),
                  op.getA(), op.getB(), op.getSums());
}

Values lowerMma(kern::MmaOp op) {
  if (!op.getF16())
    return multiply(NVVM::MMATypes::bf16, 16, op.getA(), op.getB(),
                    op.getSums());
  auto pair = [](Value bits) {
    return gen::bitcast(bits, gen::vectorOf(2, gen::f16())).value();
  };
  // Turing, which alone needs f16, has only half the depth.
  Values sums(op.getSums());
  for (size_t half : {0, 1}) {
    Values a = llvm::map_to_vector(op.getA().slice(2 * half, 2), pair);
    sums = multiply(NVVM::MMATypes::f16, 8, a, pair(op.getB()[half]), sums);
  }
  return sums;
}

} // namespace moe
