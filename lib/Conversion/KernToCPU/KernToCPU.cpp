#include "VectorOps.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Kern/Kernel.h"
#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_KERNTOCPUPASS
#include "moe/Conversion/Passes.h.inc"

/// From (pointers..., T) to (array of pointers, T, block, blocks).
static void adoptRuntimeSignature(func::FuncOp kernel) {
  Block &entry = kernel.front();
  auto builder = ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), &entry);
  Type pointer = builder.getType<LLVM::LLVMPointerType>();
  Type integer = builder.getI32Type();
  unsigned operandCount = entry.getNumArguments() - 1;
  Value operands = entry.insertArgument(operandCount, pointer, kernel.getLoc());
  Value block = entry.addArgument(integer, kernel.getLoc());
  Value blocks = entry.addArgument(integer, kernel.getLoc());
  for (unsigned i = 0; i < operandCount; ++i) {
    Value slot = LLVM::GEPOp::create(builder, pointer, pointer, operands,
                                     LLVM::GEPArg(static_cast<int32_t>(i)));
    entry.getArgument(i).replaceAllUsesWith(
        LLVM::LoadOp::create(builder, pointer, slot));
  }
  entry.eraseArguments(0, operandCount);
  kernel.setType(builder.getFunctionType(entry.getArgumentTypes(), {}));

  Value zero = arith::ConstantIntOp::create(builder, integer, 0);
  IRRewriter rewriter(builder);
  kernel.walk([&](Operation *op) {
    if (isa<kern::BlockIdOp>(op))
      rewriter.replaceOp(op, block);
    else if (isa<kern::BlockCountOp>(op))
      rewriter.replaceOp(op, blocks);
    else if (isa<kern::ThreadIdOp>(op))
      rewriter.replaceOp(op, zero);
    else if (isa<kern::AwaitPredecessorOp>(op))
      rewriter.eraseOp(op); // Launches do not overlap.
  });
}

/// Polynomials vectorise, and make the bits independent of the C library.
static LogicalResult expandFunctions(ModuleOp kernels) {
  SmallVector<Operation *> functions;
  kernels.walk([&](Operation *op) {
    if (isa<math::ExpOp, math::LogOp, math::Log1pOp, math::TanhOp, math::ErfOp>(
            op))
      functions.push_back(op);
  });
  RewritePatternSet patterns(kernels.getContext());
  populateMathPolynomialApproximationPatterns(patterns);
  return applyOpPatternsGreedily(
      functions, std::move(patterns),
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

namespace {

struct KernToCPU : impl::KernToCPUPassBase<KernToCPU> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp kernels = getOperation();
    const Target *found =
        findLoweringTarget(kernels, Target::Family::CPU, target);
    if (!found || failed(lowerCpuVectorOps(kernels, *found)))
      return signalPassFailure();
    lowerMemoryOps(kernels);
    for (func::FuncOp function : kernels.getOps<func::FuncOp>())
      if (kern::isKernel(function) && !function.isExternal())
        adoptRuntimeSignature(function);
    if (failed(expandFunctions(kernels)) || failed(lowerKernelsToLLVM(kernels)))
      signalPassFailure();
  }
};

} // namespace
} // namespace moe
