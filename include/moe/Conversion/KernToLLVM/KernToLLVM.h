// The steps from kernel bodies to machine code that all targets share.

#ifndef MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
#define MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CodeGen.h"

namespace mlir {
class LLVMTypeConverter;
class RewritePatternSet;
} // namespace mlir

namespace moe {

/// Lowers `func`, `scf`, `arith`, `math` and `vector` to the LLVM dialect, and
/// fails if anything but LLVM and NVVM ops is left. `addPatterns` may add the
/// target's own.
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
};

/// Optimises a lowered module and generates an object file or assembly. Never
/// contracts a multiplication and an addition. Errors go to the module.
mlir::FailureOr<std::string> emitMachineCode(mlir::ModuleOp kernels,
                                             const Machine &machine,
                                             llvm::CodeGenFileType type);

/// Runs `tool arguments... INPUT -o OUTPUT` on temporary files, and returns the
/// output. What the tool printed is in the error, or else in `log`.
mlir::FailureOr<std::string>
runTool(mlir::Location location, llvm::StringRef tool,
        llvm::ArrayRef<llvm::StringRef> arguments, llvm::StringRef input,
        llvm::StringRef inputSuffix, std::string *log = nullptr);

} // namespace moe

#endif // MOE_CONVERSION_KERNTOLLVM_KERNTOLLVM_H
