// The steps from kernel bodies to machine code that all targets share.

#ifndef MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
#define MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CodeGen.h"

namespace llvm {
class Module;
} // namespace llvm

namespace mlir {
class LLVMTypeConverter;
class RewritePatternSet;
} // namespace mlir

namespace moe {

/// Lowers `func`, `scf`, `arith`, `math` and `vector` to the LLVM dialect, and
/// fails if anything but LLVM, NVVM and ROCDL ops is left. `addPatterns` may
/// add the target's own.
mlir::LogicalResult
lowerKernelsToLLVM(mlir::ModuleOp kernels,
                   llvm::function_ref<void(mlir::LLVMTypeConverter &,
                                           mlir::RewritePatternSet &)>
                       addPatterns = {});

struct Machine {
  std::string triple;
  std::string cpu;
  /// As in "+ptx87".
  std::string features;
  /// Whether LLVM may unroll loops further than their generators did.
  bool unrolls = true;
};

/// If MOE_DUMP_KERNELS names a folder, keeps GPU code there as TARGET-HASH.bin,
/// and the LLVM IR that it was selected from as TARGET-HASH.ll.
class KernelDump {
public:
  KernelDump();
  void record(const llvm::Module &optimized);
  mlir::LogicalResult write(mlir::Location location, llvm::StringRef target,
                            llvm::StringRef code) const;

private:
  std::string folder;
  std::string ir;
};

/// Optimises a lowered module and generates an object file or assembly. Never
/// contracts a multiplication and an addition. Errors go to the module.
mlir::FailureOr<std::string> emitMachineCode(mlir::ModuleOp kernels,
                                             const Machine &machine,
                                             llvm::CodeGenFileType type,
                                             KernelDump *dump = nullptr);

/// The path of LLVM's linker, if this machine has it.
std::optional<std::string> findLld();

/// Runs `tool arguments... INPUT -o OUTPUT` on temporary files, and returns the
/// output. What the tool printed is in the error, or else in `log`.
mlir::FailureOr<std::string>
runTool(mlir::Location location, llvm::StringRef tool,
        llvm::ArrayRef<llvm::StringRef> arguments, llvm::StringRef input,
        llvm::StringRef inputSuffix, std::string *log = nullptr);

} // namespace moe

#endif // MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
