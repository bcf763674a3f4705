#include "moe/Emit/KernelCode.h"
#include "moe/Emit/MachineCode.h"
#include "moe/Emit/RunTool.h"
#include "moe/KernelGen/Cpu/InstructionSet.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace moe {

static FailureOr<std::string> findLinker(Location location) {
  if (std::optional<std::string> lld = findLld())
    return *lld;
  if (llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("ld"))
    return *path;
  return emitError(location,
                   "the cpu target needs a linker, but neither "
                   "ld.lld nor ld is on PATH; install lld or binutils");
}

FailureOr<KernelCode> emitCpuCode(ModuleOp kernels, const Target &target) {
  FailureOr<std::string> linker = findLinker(kernels.getLoc());
  if (failed(linker))
    return failure();

  const gen::InstructionSet &isa = gen::getInstructionSet(target);
  KernelCode code{.kind = KernelCode::Kind::SharedObject,
                  .features = isa.features};
  llvm::Triple triple(isa.triple);
  Machine machine{triple.str(), triple.isX86() ? "x86-64" : "generic"};
  machine.unrolls = false; // It gains nothing here, and costs compile time.
  if (!code.features.empty())
    machine.features = "+" + llvm::join(code.features, ",+");
  FailureOr<std::string> object =
      emitMachineCode(kernels, machine, llvm::CodeGenFileType::ObjectFile);
  if (failed(object))
    return failure();

  FailureOr<std::string> library =
      runTool(kernels.getLoc(), *linker, {"-shared", "-s", "-z", "noexecstack"},
              *object, "o");
  if (failed(library))
    return failure();
  code.bytes = std::move(*library);
  return code;
}

} // namespace moe
