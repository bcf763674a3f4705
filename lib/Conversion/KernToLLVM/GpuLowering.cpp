#include "moe/Conversion/KernToLLVM/GpuLowering.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;

namespace moe {

using gen::builder;
using gen::Val;

static constexpr StringLiteral sharedMemoryName = "shared_memory";

/// There is no device library to call, so these become upstream's polynomials.
static LogicalResult approximateMath(ModuleOp kernels) {
  SmallVector<Operation *> ops;
  kernels.walk([&](Operation *op) {
    if (isa<math::LogOp, math::Log1pOp, math::ErfOp>(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  RewritePatternSet patterns(kernels.getContext());
  populateMathPolynomialApproximationPatterns(
      patterns, [](StringRef name) { return name != "math.exp"; });
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
  return applyOpPatternsGreedily(ops, std::move(patterns), config);
}

static Val exponential(Val x, Exp2 exp2) {
  Val power = x * std::numbers::log2e;
  gen::Vals lanes;
  for (int lane = 0; lane < power.lanes(); ++lane)
    lanes.push_back(exp2(power[lane]));
  return gen::makeVector(lanes);
}

/// Far shorter than upstream's polynomial, and a GEMM has it a thousand times.
static Val hyperbolicTangent(Val x, Exp2 exp2) {
  Val square = x * x;
  Val series = x * gen::fma(square, gen::fma(square, 2.0 / 15, -1.0 / 3), 1.0);
  Val quotient = 1 - gen::fastDivide(2.0, 1 + exponential(2 * x, exp2));
  return gen::select(square < 1.0 / 64, series, quotient);
}

static std::optional<Values> lowerMath(Operation *op, Exp2 exp2) {
  if (auto exp = dyn_cast<math::ExpOp>(op))
    return Values{exponential(exp.getOperand(), exp2).value()};
  if (auto tanh = dyn_cast<math::TanhOp>(op))
    return Values{hyperbolicTangent(tanh.getOperand(), exp2).value()};
  return std::nullopt;
}

/// The registers of `a` and the sums of the target's matrix instruction.
static std::pair<size_t, size_t> registersOf(Target::Matrix instruction) {
  switch (instruction) {
  case Target::Matrix::None:
  case Target::Matrix::Fma:
  case Target::Matrix::Cooperative:
    return {0, 0};
  case Target::Matrix::MmaK8:
  case Target::Matrix::MmaK16:
    return {4, 4};
  case Target::Matrix::Dot:
    return {1, 1};
  case Target::Matrix::WmmaReplicated:
    return {8, 8};
  case Target::Matrix::Wmma:
    return {4, 8};
  case Target::Matrix::Mfma:
    return {2, 4};
  }
  llvm_unreachable("unknown matrix instruction");
}

/// LLVM aborts on an instruction that its processor lacks.
static bool canRun(Operation *op, const Target &target) {
  if (auto mma = dyn_cast<kern::IntegerMmaOp>(op))
    return target.matrix == (mma.getSums().size() == 1
                                 ? Target::Matrix::Fma
                                 : Target::Matrix::MmaK16);
  if (op->hasTrait<kern::NeedsCooperation>())
    return target.matrix == Target::Matrix::Cooperative;
  if (auto mma = dyn_cast<kern::MmaOp>(op)) {
    std::pair registers(mma.getA().size(), mma.getSums().size());
    if (registers == registersOf(Target::Matrix::Dot))
      return mma.getF16() && target.family == Target::Family::ROCDL;
    return (mma.getF16() || target.multipliesBf16()) &&
           registers == registersOf(target.matrix);
  }
  if (auto match = dyn_cast<kern::MatchingLanesOp>(op))
    return match.getType().isInteger(std::max(32, target.warpSize));
  if (auto pin = dyn_cast<kern::PinOp>(op))
    return !isa<VectorType>(pin.getType());
  if (isa<kern::CopyAsyncOp, kern::CommitCopiesOp, kern::AwaitCopiesOp>(op))
    return target.has(Target::AsyncCopy);
  return !op->hasTrait<kern::NeedsWarpgroups>() ||
         target.has(Target::Warpgroups);
}

static LogicalResult checkFits(func::FuncOp kernel, const Target &target) {
  kern::LaunchFacts facts = kern::getLaunchFacts(kernel);
  if (facts.clusterBlocks > 1 && !target.has(Target::Warpgroups))
    return emitError(kernel.getLoc())
           << "kernel " << kernel.getName() << " needs clusters, which "
           << target.name << " lacks";
  int bytes = facts.sharedBytes;
  if (bytes <= target.sharedBytesPerBlock)
    return success();
  return emitError(kernel.getLoc())
         << "kernel " << kernel.getName() << " needs " << bytes
         << " bytes of shared memory, but " << target.name << " has "
         << target.sharedBytesPerBlock;
}

LogicalResult prepareForGpu(ModuleOp kernels, const Target &target, Exp2 exp2) {
  for (auto function : kernels.getOps<func::FuncOp>())
    if (kern::isKernel(function) && failed(checkFits(function, target)))
      return failure();
  if (failed(approximateMath(kernels)))
    return failure();
  return replaceOps(
      kernels, [&](Operation *op) -> FailureOr<std::optional<Values>> {
        if (!canRun(op, target))
          return op->emitOpError()
                 << "does not exist in this form on " << target.name;
        return lowerMath(op, exp2);
      });
}

LogicalResult spellForGpu(ModuleOp kernels, const Target &target,
                          const GpuSpelling &spelling) {
  if (failed(prepareForGpu(kernels, target, spelling.exp2)))
    return failure();
  lowerMemoryOps(kernels);

  auto rewriter =
      ImplicitLocOpBuilder::atBlockBegin(kernels.getLoc(), kernels.getBody());
  gen::EmissionScope emission(rewriter);
  LLVM::GlobalOp::create(rewriter, LLVM::LLVMArrayType::get(gen::i8(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         sharedMemoryName, Attribute(), /*alignment=*/1024,
                         /*addrSpace=*/3);
  std::ignore =
      replaceOps(kernels, [&](Operation *op) -> std::optional<Values> {
        if (auto memory = dyn_cast<kern::SharedMemoryOp>(op))
          return Values{LLVM::AddressOfOp::create(builder(), memory.getType(),
                                                  sharedMemoryName)};
        return spelling.lower(op);
      });
  for (auto function : kernels.getOps<func::FuncOp>())
    if (kern::isKernel(function))
      spelling.markAsKernel(function);
  return success();
}

} // namespace moe
