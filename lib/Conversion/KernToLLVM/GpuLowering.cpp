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

static Val exponential(Val x, const GpuSpelling &spelling) {
  Val power = x * std::numbers::log2e;
  gen::Vals lanes;
  for (int lane = 0; lane < power.lanes(); ++lane)
    lanes.push_back(spelling.exp2(power[lane]));
  return gen::makeVector(lanes);
}

/// Far shorter than upstream's polynomial, and a GEMM has it a thousand times.
static Val hyperbolicTangent(Val x, const GpuSpelling &spelling) {
  Val square = x * x;
  Val series = x * gen::fma(square, gen::fma(square, 2.0 / 15, -1.0 / 3), 1.0);
  Val quotient = 1 - gen::fastDivide(2.0, 1 + exponential(2 * x, spelling));
  return gen::select(square < 1.0 / 64, series, quotient);
}

static std::optional<Values> lower(Operation *op, const GpuSpelling &spelling) {
  if (auto exp = dyn_cast<math::ExpOp>(op))
    return Values{exponential(exp.getOperand(), spelling).value()};
  if (auto tanh = dyn_cast<math::TanhOp>(op))
    return Values{hyperbolicTangent(tanh.getOperand(), spelling).value()};
  if (auto memory = dyn_cast<kern::SharedMemoryOp>(op))
    return Values{LLVM::AddressOfOp::create(builder(), memory.getType(),
                                            sharedMemoryName)};
  return spelling.lower(op);
}

/// The registers of `a` and the sums of the target's matrix instruction.
static std::pair<size_t, size_t> registersOf(Target::Matrix instruction) {
  switch (instruction) {
  case Target::Matrix::None:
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
  if (isa<kern::IntegerMmaOp>(op))
    return target.matrix == Target::Matrix::MmaK16;
  if (auto mma = dyn_cast<kern::MmaOp>(op)) {
    std::pair registers(mma.getA().size(), mma.getSums().size());
    if (registers == registersOf(Target::Matrix::Dot))
      return mma.getF16() && target.family == Target::Family::ROCDL;
    return (mma.getF16() || target.multipliesBf16()) &&
           registers == registersOf(target.matrix);
  }
  if (auto match = dyn_cast<kern::MatchingLanesOp>(op))
    return match.getType().isInteger(target.warpSize);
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

LogicalResult spellForGpu(ModuleOp kernels, const Target &target,
                          const GpuSpelling &spelling) {
  if (failed(approximateMath(kernels)))
    return failure();
  lowerMemoryOps(kernels);

  auto rewriter =
      ImplicitLocOpBuilder::atBlockBegin(kernels.getLoc(), kernels.getBody());
  gen::EmissionScope emission(rewriter);
  LLVM::GlobalOp::create(rewriter, LLVM::LLVMArrayType::get(gen::i8(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         sharedMemoryName, Attribute(), /*alignment=*/1024,
                         /*addrSpace=*/3);
  auto spell = [&](Operation *op) -> FailureOr<std::optional<Values>> {
    if (!canRun(op, target))
      return op->emitOpError()
             << "does not exist in this form on " << target.name;
    return lower(op, spelling);
  };
  if (failed(replaceOps(kernels, spell)))
    return failure();
  for (auto function : kernels.getOps<func::FuncOp>()) {
    if (!kern::isKernel(function))
      continue;
    if (failed(checkFits(function, target)))
      return failure();
    spelling.markAsKernel(function);
  }
  return success();
}

} // namespace moe
