#ifndef MOE_EMIT_KERNELDUMP_H
#define MOE_EMIT_KERNELDUMP_H

#include "mlir/IR/Diagnostics.h"

namespace llvm {
class Module;
} // namespace llvm

namespace moe {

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

} // namespace moe

#endif // MOE_EMIT_KERNELDUMP_H
