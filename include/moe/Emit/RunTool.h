// Runs assemblers and linkers.

#ifndef MOE_EMIT_RUNTOOL_H
#define MOE_EMIT_RUNTOOL_H

#include "mlir/IR/Diagnostics.h"

namespace moe {

/// Runs `tool arguments... INPUT -o OUTPUT` on temporary files, and returns the
/// output. What the tool printed is in the error, or else in `log`.
mlir::FailureOr<std::string>
runTool(mlir::Location location, llvm::StringRef tool,
        llvm::ArrayRef<llvm::StringRef> arguments, llvm::StringRef input,
        llvm::StringRef inputSuffix, std::string *log = nullptr);

} // namespace moe

#endif // MOE_EMIT_RUNTOOL_H
