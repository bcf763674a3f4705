#ifndef MOE_TEST_EXECUTOR_RETARGET_H
#define MOE_TEST_EXECUTOR_RETARGET_H

#include "moe/Support/Result.h"

#include "llvm/IR/Module.h"

namespace moe::executor {

/// Precedes an instruction's name, to give the symbol that the code calls.
constexpr llvm::StringLiteral instructionPrefix = "executor.";
/// Of the type `Launch::entry`.
constexpr llvm::StringLiteral entryName = "entry";

/// A module for the host that holds one lane's part of `kernel`. Accesses are
/// checked, and GPU intrinsics call the executor's instructions; anything that
/// it has none for is an error. Constant tables become external symbols.
Result<std::unique_ptr<llvm::Module>> retarget(const llvm::Function &kernel);

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_RETARGET_H
