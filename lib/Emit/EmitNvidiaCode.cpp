// Generates PTX, and assembles it if this machine has a ptxas for it.

#include "FindTool.h"
#include "moe/Emit/KernelCode.h"
#include "moe/Emit/MachineCode.h"
#include "moe/Emit/RunTool.h"

#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;

namespace moe {

/// MOE_PTXAS names the assembler, or asks for PTX if it is empty.
static std::string findPtxas() {
  if (auto chosen = llvm::sys::Process::GetEnv("MOE_PTXAS"))
    return *chosen;
  std::string toolkit = llvm::sys::Process::GetEnv("CUDA_HOME").value_or("");
  Result<std::string> found = findTool(
      {"ptxas"}, (toolkit.empty() ? "/usr/local/cuda" : toolkit) + "/bin");
  return found ? *found : "";
}

/// ptxas checks its options before it prints its version.
static bool accepts(StringRef ptxas, ArrayRef<StringRef> options) {
  SmallVector<StringRef> command{ptxas};
  llvm::append_range(command, options);
  command.push_back("--version");
  std::optional<StringRef> nowhere = StringRef();
  return llvm::sys::ExecuteAndWait(ptxas, command, std::nullopt,
                                   {nowhere, nowhere, nowhere}) == 0;
}

/// sm_90a came with PTX 8.0, the oldest that we write. A ptxas that does not
/// run at all is not old: assembling will report it.
static bool isTooOld(StringRef ptxas, StringRef architecture) {
  return !(accepts(ptxas, {"--gpu-name", architecture}) &&
           accepts(ptxas, {"--gpu-name", "sm_90a"})) &&
         accepts(ptxas, {});
}

/// ptxas succeeds even when it has spilled registers or serialised wgmma (its
/// codes C75xx), though either costs much of a kernel's speed.
static void warnOfSlowCode(Location location, StringRef log) {
  for (StringRef line : llvm::split(log, '\n'))
    if (line.contains("(C75") || line.contains("spilled"))
      emitWarning(location) << line.trim();
}

/// 64-bit addresses of shared memory would cost registers and instructions.
/// LLVM has only a global option for this.
static void useShortSharedPointers() {
  static llvm::once_flag once;
  llvm::call_once(once, [] {
    if (llvm::cl::Option *option =
            llvm::cl::getRegisteredOptions().lookup("nvptx-short-ptr"))
      option->addOccurrence(0, option->ArgStr, "true");
  });
}

/// The oldest that has the target and our instructions, as a driver refuses PTX
/// that is newer than itself. 8.0 is that of CUDA 12.0.
static std::string ptxVersion(const Target &target) {
  if (target.name == "sm_120")
    return "+ptx87";
  return target.name == "sm_100" ? "+ptx86" : "+ptx80";
}

static FailureOr<KernelCode> assemble(Location location, std::string ptx,
                                      StringRef architecture) {
  std::string ptxas = findPtxas();
  if (!ptxas.empty() && isTooOld(ptxas, architecture)) {
    emitWarning(location) << ptxas << " is too old for " << architecture
                          << ", so the artifact holds PTX, which the driver "
                             "compiles when it first loads it";
    ptxas.clear();
  }
  if (ptxas.empty())
    return KernelCode{KernelCode::Kind::Ptx, std::move(ptx)};

  SmallVector<StringRef> arguments = {"--gpu-name", architecture,
                                      "--warn-on-spills"};
  if (accepts(ptxas, {"--split-compile", "0"}))
    arguments.append({"--split-compile", "0"});
  std::string log;
  FailureOr<std::string> cubin =
      runTool(location, ptxas, arguments, ptx, "ptx", &log);
  if (failed(cubin))
    return failure();
  warnOfSlowCode(location, log);
  return KernelCode{.kind = KernelCode::Kind::Cubin,
                    .bytes = std::move(*cubin),
                    .ptx = std::move(ptx)};
}

FailureOr<KernelCode> emitNvidiaCode(ModuleOp kernels, const Target &target) {
  useShortSharedPointers();
  Machine machine{"nvptx64-nvidia-cuda", std::string(target.name),
                  ptxVersion(target)};
  KernelDump dump;
  FailureOr<std::string> ptx = emitMachineCode(
      kernels, machine, llvm::CodeGenFileType::AssemblyFile, &dump);
  if (failed(ptx))
    return failure();
  Location location = UnknownLoc::get(kernels.getContext());
  FailureOr<KernelCode> code = assemble(location, std::move(*ptx), target.name);
  if (failed(code) || failed(dump.write(location, target.name, code->bytes)))
    return failure();
  return code;
}

} // namespace moe
