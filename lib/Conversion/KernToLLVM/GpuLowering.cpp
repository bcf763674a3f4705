#include "moe/Conversion/KernToLLVM/GpuLowering.h"

#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/CurrentTarget.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;

namespace moe {

using gen::builder;
using gen::Val;

static constexpr StringLiteral sharedMemoryName = "shared_memory";

Value callIntrinsic(Type result, StringRef name, ArrayRef<Val> operands) {
  return LLVM::CallIntrinsicOp::create(builder(), result,
                                       builder().getStringAttr(name),
                                       gen::valuesOf(operands))
      .getResult(0);
}

Value assembly(Type result, ValueRange operands, StringRef text,
               StringRef constraints) {
  return LLVM::InlineAsmOp::create(
             builder(), result, operands, text, constraints,
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
             /*operand_attrs=*/nullptr)
      .getRes();
}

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
  if (auto mma = dyn_cast<kern::MmaOp>(op)) {
    std::pair registers(mma.getA().size(), mma.getSums().size());
    if (registers == registersOf(Target::Matrix::Dot))
      return mma.getF16() && target.family == Target::Family::ROCDL;
    return (mma.getF16() || target.multipliesBf16()) &&
           registers == registersOf(target.matrix);
  }
  if (auto match = dyn_cast<kern::MatchingLanesOp>(op))
    return match.getType().isInteger(target.warpSize);
  if (isa<kern::CopyAsyncOp, kern::CommitCopiesOp, kern::AwaitCopiesOp>(op))
    return target.has(Target::AsyncCopy);
  return !isa<kern::WarpgroupMmaOp>(op) || target.has(Target::Warpgroups);
}

static WalkResult replace(Operation *op, const GpuSpelling &spelling) {
  if (!canRun(op, gen::target()))
    return op->emitOpError()
           << "does not exist in this form on " << gen::target().name;
  builder().setInsertionPoint(op);
  if (std::optional<Values> results = lower(op, spelling)) {
    op->replaceAllUsesWith(*results);
    op->erase();
  }
  return WalkResult::advance();
}

static LogicalResult checkFits(func::FuncOp kernel, const Target &target) {
  int bytes = kern::getLaunchFacts(kernel).sharedBytes;
  if (bytes <= target.sharedBytesPerBlock)
    return success();
  return emitError(kernel.getLoc())
         << "kernel " << kernel.getName() << " needs " << bytes
         << " bytes of shared memory, but " << target.name << " has "
         << target.sharedBytesPerBlock;
}

static const Target *findTargetOf(Target::Family family, StringRef name,
                                  Location location) {
  SmallVector<StringRef> names;
  for (const Target &target : allTargets()) {
    if (target.family != family)
      continue;
    if (name == StringRef(target.name))
      return &target;
    names.push_back(target.name);
  }
  emitError(location) << "this pass has no target '" << name
                      << "'; choose one of: " << llvm::join(names, ", ");
  return nullptr;
}

LogicalResult spellForGpu(ModuleOp kernels, StringRef targetName,
                          const GpuSpelling &spelling) {
  const Target *target =
      findTargetOf(spelling.family, targetName, kernels.getLoc());
  if (!target || failed(approximateMath(kernels)))
    return failure();

  auto rewriter =
      ImplicitLocOpBuilder::atBlockBegin(kernels.getLoc(), kernels.getBody());
  gen::EmissionScope emission(rewriter);
  gen::TargetScope scope(*target);
  LLVM::GlobalOp::create(rewriter, LLVM::LLVMArrayType::get(gen::i8(), 0),
                         /*isConstant=*/false, LLVM::Linkage::External,
                         sharedMemoryName, Attribute(), /*alignment=*/1024,
                         /*addrSpace=*/3);
  WalkResult replaced = kernels.getBody()->walk(
      [&](Operation *op) { return replace(op, spelling); });
  if (replaced.wasInterrupted())
    return failure();
  for (auto function : kernels.getOps<func::FuncOp>()) {
    if (!kern::isKernel(function))
      continue;
    if (failed(checkFits(function, *target)))
      return failure();
    spelling.markAsKernel(function);
  }
  return success();
}

} // namespace moe
