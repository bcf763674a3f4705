// Makes a SPIR-V module of each kernel.

#include "Shader.h"
#include "moe/Artifact/Spirv.h"
#include "moe/Conversion/KernToLLVM/GpuLowering.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h"
#include "mlir/Conversion/MathToSPIRV/MathToSPIRV.h"
#include "mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Passes.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/IR/TargetAndABI.h"
#include "mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

#define GEN_PASS_DEF_KERNTOSPIRVPASS
#include "moe/Conversion/Passes.h.inc"

namespace {

Val exp2(Val power) {
  return spirv::GLExp2Op::create(builder(), power.value()).getResult();
}

/// Vulkan itself copies only between buffers, and a caller's is known just by
/// its address.
func::FuncOp buildCopyKernel(Location location) {
  constexpr int piece = vulkan::copiedPerThread;
  auto body = [](ArrayRef<Val> operands, Val bytes) {
    Val first = (blockId() * vulkan::copyThreads + threadId()) * piece;
    Val source = operands[0] + first;
    Val target = operands[1] + first;
    Val bits = 0;
    for (Val address : operands)
      bits = bits |
             kern::LowBitsOp::create(builder(), address.value()).getResult();
    ifElse(
        (bits % piece == 0) & (first + piece <= bytes),
        [&] { storeAligned(loadAligned(vectorOf(4, i32()), source), target); },
        [&] {
          forRange(min(bytes - first, piece),
                   [&](Val i) { store(load(i8(), source + i), target + i); });
        });
  };
  return buildKernel(location, vulkan::copyKernel, 2,
                     {{.threads = vulkan::copyThreads}}, body);
}

LogicalResult makeShaders(ModuleOp kernels, const Target &target) {
  ImplicitLocOpBuilder rewriter(kernels.getLoc(), kernels.getContext());
  EmissionScope emission(rewriter);
  vulkan::Tables tables;
  for (auto kernel :
       llvm::make_early_inc_range(kernels.getOps<func::FuncOp>())) {
    if (!kern::isKernel(kernel) || kernel.isExternal())
      return kernel.emitOpError("is no kernel with a body");
    if (kernel.getNumArguments() > vulkan::Parameters::mostOperands + 1)
      return emitError(kernel.getLoc())
             << "kernel " << kernel.getName() << " has "
             << kernel.getNumArguments() - 1 << " operands, but " << target.name
             << " has room for " << vulkan::Parameters::mostOperands
             << "; compile with --no-fuse";
    rewriter.setInsertionPoint(kernel);
    rewriter.setLoc(kernel.getLoc());
    if (failed(scalarize(kernel, vulkan::Shader(kernel, target, tables))))
      return failure();
    kernel.erase();
  }
  kernels->setAttr(kern::tablesAttrName,
                   rewriter.getStringAttr(StringRef(tables.getBytes().data(),
                                                    tables.getBytes().size())));
  return success();
}

LogicalResult convertToSpirv(ModuleOp kernels, const Target &target) {
  MLIRContext *context = kernels.getContext();
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, kernels);
  auto environment =
      spirv::TargetEnvAttr::get(vulkan::listCapabilities(context, target),
                                spirv::getDefaultResourceLimits(context));
  SPIRVTypeConverter types(environment);
  ScfToSPIRVContext loops;
  RewritePatternSet patterns(context);
  arith::populateArithToSPIRVPatterns(types, patterns);
  populateMathToSPIRVPatterns(types, patterns);
  populateSCFToSPIRVPatterns(types, loops, patterns);
  auto legal = SPIRVConversionTarget::get(environment);
  legal->addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(kernels, *legal, std::move(patterns))))
    return failure();
  // A driver may otherwise reorder sums, and products that keep a range.
  kernels.walk([&](Operation *op) {
    if (isa<spirv::FAddOp, spirv::FSubOp, spirv::FMulOp, spirv::FDivOp,
            spirv::GLFmaOp>(op))
      op->setAttr("no_contraction", UnitAttr::get(context));
  });
  return success();
}

struct KernToSPIRV : impl::KernToSPIRVPassBase<KernToSPIRV> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  LogicalResult lower(ModuleOp kernels) {
    const Target *gpu =
        findLoweringTarget(kernels, Target::Family::SPIRV, target);
    if (!gpu)
      return failure();
    kernels.push_back(buildCopyKernel(kernels.getLoc()));
    // Upstream's conversion of `scf.for` is wrong for a loop that never turns.
    OpPassManager before(ModuleOp::getOperationName());
    before.addPass(createForToWhileLoopPass());
    before.addPass(createCSEPass());
    return success(succeeded(prepareForGpu(kernels, *gpu, exp2)) &&
                   succeeded(runPipeline(before, kernels)) &&
                   succeeded(makeShaders(kernels, *gpu)) &&
                   succeeded(convertToSpirv(kernels, *gpu)));
  }
};

} // namespace
} // namespace moe
