#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/Conversion/KernelCode.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;

namespace moe {

/// Only extensions that the kernels gain from, so that an artifact also runs on
/// other machines that have those. The runtime checks for each.
static std::vector<std::string> findUsefulFeatures() {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  std::vector<std::string> features;
  for (const char *feature : {"sse3", "ssse3", "sse4.1", "sse4.2", "avx",
                              "avx2", "f16c", "fma", "neon"})
    if (host.lookup(feature))
      features.emplace_back(feature);
  return features;
}

static FailureOr<std::string> findLinker(Location location) {
  if (std::optional<std::string> lld = findLld())
    return *lld;
  if (llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName("ld"))
    return *path;
  return emitError(location,
                   "the cpu target needs a linker, but neither "
                   "ld.lld nor ld is on PATH; install lld or binutils");
}

FailureOr<KernelCode> emitCpuCode(ModuleOp kernels) {
  FailureOr<std::string> linker = findLinker(kernels.getLoc());
  if (failed(linker))
    return failure();

  KernelCode code{.kind = KernelCode::Kind::SharedObject,
                  .features = findUsefulFeatures()};
  llvm::Triple triple(llvm::sys::getProcessTriple());
  Machine machine{triple.str(), triple.isX86() ? "x86-64" : "generic"};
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
