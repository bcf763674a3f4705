// Runs LLVM's optimiser and back ends.

#ifndef MOE_EMIT_MACHINECODE_H
#define MOE_EMIT_MACHINECODE_H

#include "moe/Emit/KernelDump.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/CodeGen.h"

namespace moe {

struct Machine {
  std::string triple;
  std::string cpu;
  /// As in "+ptx87".
  std::string features;
  /// Whether LLVM may unroll loops further than their generators did.
  bool unrolls = true;
  /// Changes the module after it has been optimised.
  std::function<void(llvm::Module &)> finish;
};

/// Optimises a lowered module and generates an object file or assembly. Never
/// contracts a multiplication and an addition. Errors go to the module.
mlir::FailureOr<std::string> emitMachineCode(mlir::ModuleOp kernels,
                                             const Machine &machine,
                                             llvm::CodeGenFileType type,
                                             KernelDump *dump = nullptr);

} // namespace moe

#endif // MOE_EMIT_MACHINECODE_H
