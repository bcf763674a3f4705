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

static NVVM::WGMMATypes typeOfOperands(kern::WarpgroupMmaOp op) {
  if (op.getElement().isFloat(8))
    return NVVM::WGMMATypes::e4m3;
  return op.getElement().isF16() ? NVVM::WGMMATypes::f16
                                 : NVVM::WGMMATypes::bf16;
}

static int64_t depthOf(kern::WarpgroupMmaOp op) {
  return 256 / op.getElement().getIntOrFloatBitWidth();
}

static Value multiplyInSharedMemory(kern::WarpgroupMmaOp op) {
  Type type = structOf(op.getResults());
  Value sums = LLVM::UndefOp::create(builder(), type);
  for (auto [i, sum] : llvm::enumerate(op.getSums()))
    sums = LLVM::InsertValueOp::create(builder(), sums, sum,
                                       static_cast<int64_t>(i));
  auto shape = builder().getAttr<NVVM::MMAShapeAttr>(64, 2 * op.getNumResults(),
                                                     depthOf(op));
  return NVVM::WgmmaMmaAsyncOp::create(
      builder(), type, sums, op.getA().front(), op.getB(), shape,
      typeOfOperands(op), typeOfOperands(op), NVVM::WGMMATypes::f32,
      NVVM::WGMMAScaleOut::one, NVVM::WGMMAScaleIn::one,
      NVVM::WGMMAScaleIn::one,
      op.getTransposed() ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::MMALayout::col,
      /*satfinite=*/nullptr);
}

/// NVVM has no wgmma with A in registers.
static Value multiplyFromRegisters(kern::WarpgroupMmaOp op) {
  size_t sums = op.getNumResults();
  size_t firstOfA = 2 * sums;
  auto list = [](size_t first, size_t count, StringRef prefix) {
    return llvm::join(
        llvm::map_range(llvm::seq(first, first + count),
                        [&](size_t i) { return (prefix + Twine(i)).str(); }),
        ",");
  };
  // Only 16-bit operands can be transposed.
  std::string text =
      llvm::formatv("wgmma.mma_async.sync.aligned.m64n{0}k{1}.f32.{2}.{2} "
                    "{{{3}}, {{{4}}, ${5}, {6}, 1, 1{7};",
                    2 * sums, depthOf(op), stringifyEnum(typeOfOperands(op)),
                    list(0, sums, "$"), list(firstOfA, 4, "$"), firstOfA + 4,
                    op.getAdds() ? "$" + std::to_string(firstOfA + 5) : "1",
                    op.getElement().isFloat(8) ? "" : ", 0");
  std::string constraints =
      llvm::join(SmallVector<StringRef>(sums, "=f"), ",") + "," +
      list(0, sums, "") + ",r,r,r,r,l";
  Values operands(op.getSums());
  llvm::append_range(operands, op.getA());
  operands.push_back(op.getB());
  if (op.getAdds()) {
    operands.push_back(op.getAdds());
    constraints += ",b";
  }
  return assembly(structOf(op.getSums()), operands, text, constraints);
}

Values lowerWarpgroupMma(kern::WarpgroupMmaOp op) {
  return unpack(op.getA().size() == 1 ? multiplyInSharedMemory(op)
                                      : multiplyFromRegisters(op),
                op.getNumResults());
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

Values lowerMma(kern::MmaOp op, const Target &target) {
  if (!op.getF16())
    return multiply(NVVM::MMATypes::bf16, 16, op.getA(), op.getB(),
                    op.getSums());
  auto pair = [](Value bits) {
    return gen::bitcast(bits, gen::vectorOf(2, gen::f16())).value();
  };
  // Turing has only half the depth.
  int64_t halves = target.matrix == Target::Matrix::MmaK8 ? 1 : 2;
  Values sums(op.getSums());
  for (int64_t first = 0; first < 2; first += halves)
    sums = multiply(
        NVVM::MMATypes::f16, 8 * halves,
        llvm::map_to_vector(op.getA().slice(2 * first, 2 * halves), pair),
        llvm::map_to_vector(op.getB().slice(first, halves), pair), sums);
  return sums;
}

} // namespace moe
