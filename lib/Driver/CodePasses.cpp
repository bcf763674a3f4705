// From a plan's kernels to machine code.

#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Kern/Kernel.h"
#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/Driver/Pipelines.h"
#include "moe/Emit/KernelCode.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_LOWERKERNELSPASS
#define GEN_PASS_DEF_EMITCODEPASS
#include "moe/Driver/Passes.h.inc"

namespace {

constexpr StringLiteral codeModuleName = "code";

/// The back end of each `Target::Family`.
struct BackEnd {
  std::unique_ptr<Pass> (*createLowering)();
  FailureOr<KernelCode> (*emit)(ModuleOp, const Target &);
};
constexpr std::array<BackEnd, 4> backEnds = {
    {{createKernToCPUPass, emitCpuCode},
     {createKernToNVVMPass, emitNvidiaCode},
     {createKernToROCDLPass, emitAmdCode},
     {createKernToSPIRVPass, emitVulkanCode}}};

const BackEnd &getBackEnd(const Target &target) {
  return backEnds[static_cast<size_t>(target.family)];
}

class LowerKernels : public impl::LowerKernelsPassBase<LowerKernels> {
  void getDependentDialects(DialectRegistry &registry) const override {
    for (const BackEnd &backEnd : backEnds)
      backEnd.createLowering()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

  LogicalResult lower(ModuleOp module) {
    const Target *target = requireTarget(module);
    if (!target)
      return failure();
    auto kernels = module.lookupSymbol<ModuleOp>(plan::kernelsModuleName);
    if (!kernels)
      return emitError(module.getLoc(),
                       "the module has no kernels; run --moe-to-plan");
    if (failed(setTarget(kernels, target->name)))
      return failure();

    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto code = ModuleOp::create(builder, kernels.getLoc(), codeModuleName);
    code->setAttr(kTargetAttr, module->getAttr(kTargetAttr));
    for (auto kernel : kernels.getOps<func::FuncOp>()) {
      if (kernel.isExternal() || !kern::isKernel(kernel))
        return emitError(kernel.getLoc())
               << "@" << kernel.getName()
               << " is no kernel with a body; start from a plan that is not "
                  "lowered yet";
      code.push_back(kern::takeBody(kernel));
    }
    OpPassManager lowering(ModuleOp::getOperationName());
    lowering.addPass(getBackEnd(*target).createLowering());
    return runPipeline(lowering, code);
  }
};

class EmitCode : public impl::EmitCodePassBase<EmitCode> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerTranslations(registry);
  }

  void runOnOperation() override {
    if (failed(emit(getOperation())))
      signalPassFailure();
  }

  static LogicalResult emit(ModuleOp module) {
    auto lowered = module.lookupSymbol<ModuleOp>(codeModuleName);
    if (!lowered)
      return emitError(module.getLoc(),
                       "the kernels are not lowered; run --plan-lower-kernels");
    const Target *target = requireTarget(lowered);
    if (!target)
      return failure();
    FailureOr<KernelCode> code = getBackEnd(*target).emit(lowered, *target);
    if (failed(code))
      return failure();
    OpBuilder builder(lowered);
    plan::CodeOp::create(
        builder, lowered.getLoc(), code->kind,
        builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(code->features)),
        code->ptx, code->bytes);
    lowered.erase();
    return success();
  }
};

} // namespace
} // namespace moe
