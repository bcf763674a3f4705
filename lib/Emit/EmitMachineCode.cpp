#include "moe/Emit/MachineCode.h"

#include "moe/Emit/KernelCode.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

void moe::registerTranslations(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  registerROCDLDialectTranslation(registry);
}

static void initializeBackEnds() {
#define MOE_INITIALIZE(Name)                                                   \
  LLVMInitialize##Name##TargetInfo();                                          \
  LLVMInitialize##Name##Target();                                              \
  LLVMInitialize##Name##TargetMC();                                            \
  LLVMInitialize##Name##AsmPrinter()
  MOE_INITIALIZE(AArch64);
  MOE_INITIALIZE(AMDGPU);
  MOE_INITIALIZE(NVPTX);
  MOE_INITIALIZE(X86);
#undef MOE_INITIALIZE
  // An object file with inline assembly, even empty, needs the parser.
  LLVMInitializeAMDGPUAsmParser();
}

namespace {

/// Passes on the back end's errors and warnings. LLVM itself would exit.
struct Reporter : llvm::DiagnosticHandler {
  explicit Reporter(MLIRContext *context)
      : location(UnknownLoc::get(context)) {}

  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    std::string message;
    llvm::raw_string_ostream stream(message);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info.print(printer);
    if (const auto *stack = dyn_cast<llvm::DiagnosticInfoStackSize>(&info))
      emitWarning(location)
          << "registers are spilled in " << stack->getFunction().getName()
          << ": " << stack->getStackSize() << " bytes of scratch memory a lane";
    else if (info.getSeverity() == llvm::DS_Error)
      emitError(location, message);
    else if (info.getSeverity() == llvm::DS_Warning)
      emitWarning(location, message);
    return true;
  }

  Location location;
};

} // namespace

static void optimize(llvm::Module &module, llvm::TargetMachine &machine,
                     bool unrolls) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = tuning.LoopInterleaving = unrolls;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O3)
      .run(module, modules);
}

FailureOr<std::string> moe::emitMachineCode(ModuleOp kernels,
                                            const Machine &machine,
                                            llvm::CodeGenFileType type,
                                            KernelDump *dump) {
  static llvm::once_flag once;
  llvm::call_once(once, initializeBackEnds);
  llvm::Triple triple(machine.triple);
  std::string problem;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, problem);
  if (!backEnd)
    return emitError(kernels.getLoc(), problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  std::unique_ptr<llvm::TargetMachine> generator(backEnd->createTargetMachine(
      triple, machine.cpu, machine.features, options, llvm::Reloc::PIC_,
      std::nullopt, llvm::CodeGenOptLevel::Aggressive));

  llvm::LLVMContext context;
  context.setDiagnosticHandler(std::make_unique<Reporter>(kernels.getContext()),
                               /*RespectFilters=*/true);
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(kernels, context, "kernels");
  if (!module)
    return failure();
  module->setTargetTriple(triple);
  module->setDataLayout(generator->createDataLayout());
  optimize(*module, *generator, machine.unrolls);
  if (machine.finish)
    machine.finish(*module);
  if (dump)
    dump->record(*module);

  SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  if (generator->addPassesToEmitFile(passes, stream, nullptr, type))
    return emitError(kernels.getLoc())
           << "LLVM cannot generate code for " << machine.triple;
  passes.run(*module);
  if (context.getDiagHandlerPtr()->HasErrors)
    return failure();
  return std::string(code);
}
