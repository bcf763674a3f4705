// Generates a code object. Nothing of ROCm takes part.

#include "FindTool.h"
#include "moe/Emit/KernelCode.h"
#include "moe/Emit/MachineCode.h"
#include "moe/Emit/RunTool.h"

using namespace mlir;

namespace moe {

FailureOr<KernelCode> emitAmdCode(ModuleOp kernels, const Target &target) {
  Location location = UnknownLoc::get(kernels.getContext());
  Result<std::string> linker = findLinker();
  if (!linker)
    return emitError(location)
           << "the " << target.name << " target needs ld.lld, which "
           << linker.error().message << "; install lld";

  // Naming neither xnack nor sramecc lets the code load in every mode of them.
  Machine machine{"amdgcn-amd-amdhsa", std::string(target.name),
                  "+wavefrontsize" + std::to_string(target.warpSize)};
  KernelDump dump;
  FailureOr<std::string> object = emitMachineCode(
      kernels, machine, llvm::CodeGenFileType::ObjectFile, &dump);
  if (failed(object))
    return failure();
  FailureOr<std::string> code =
      runTool(location, *linker, {"-shared", "--no-undefined"}, *object, "o");
  if (failed(code) || failed(dump.write(location, target.name, *code)))
    return failure();
  return KernelCode{KernelCode::Kind::CodeObject, std::move(*code)};
}

} // namespace moe
