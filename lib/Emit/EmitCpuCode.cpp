// Generates a shared object that needs no library.

#include "FindTool.h"
#include "moe/Emit/KernelCode.h"
#include "moe/Emit/MachineCode.h"
#include "moe/Emit/RunTool.h"
#include "moe/KernelGen/Cpu/InstructionSet.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace moe {

static void addHelpers(llvm::Module &module) {
  constexpr StringLiteral text =
#include "CpuHelpers.ll.inc"
      ;
  llvm::SMDiagnostic problem;
  if (llvm::parseAssemblyInto({text, "CpuHelpers.ll"}, &module, nullptr,
                              problem))
    llvm::report_fatal_error(problem.getMessage());
}

/// Rounding once would take a call of `fmaf` for each lane.
static void splitMultiplyAdds(llvm::Module &module) {
  for (llvm::Function &function : module)
    if (function.getIntrinsicID() == llvm::Intrinsic::fma)
      function.replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(
          &module, llvm::Intrinsic::fmuladd, function.getReturnType()));
}

FailureOr<KernelCode> emitCpuCode(ModuleOp kernels, const Target &target) {
  Result<std::string> linker = findLinker({"ld"});
  if (!linker)
    return emitError(kernels.getLoc())
           << "the cpu target needs a linker, ld.lld or ld, which "
           << linker.error().message << "; install lld or binutils";

  const gen::InstructionSet &isa = gen::getInstructionSet(target);
  KernelCode code{.kind = KernelCode::Kind::SharedObject,
                  .features = isa.features};
  llvm::Triple triple(isa.triple);
  Machine machine{triple.str(), triple.isX86() ? "x86-64" : "generic"};
  machine.unrolls = false; // It gains nothing here, and costs compile time.
  if (!code.features.empty())
    machine.features = "+" + llvm::join(code.features, ",+");
  machine.finish = [&](llvm::Module &module) {
    if (triple.isX86() && !llvm::is_contained(code.features, "fma"))
      splitMultiplyAdds(module);
    addHelpers(module);
  };
  FailureOr<std::string> object =
      emitMachineCode(kernels, machine, llvm::CodeGenFileType::ObjectFile);
  if (failed(object))
    return failure();

  FailureOr<std::string> library = runTool(
      kernels.getLoc(), *linker,
      {"-shared", "--no-undefined", "-s", "-z", "noexecstack"}, *object, "o");
  if (failed(library))
    return failure();
  code.bytes = std::move(*library);
  return code;
}

} // namespace moe
