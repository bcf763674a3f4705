#ifndef MOE_TEST_EXECUTOR_HOSTCODE_H
#define MOE_TEST_EXECUTOR_HOSTCODE_H

#include "moe/Support/Result.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

namespace moe::executor {

/// Compiles retargeted kernels and links them into this process.
class HostCode {
public:
  /// Object files are kept in `cacheFolder`, unless that is empty.
  explicit HostCode(std::string cacheFolder)
      : cacheFolder(std::move(cacheFolder)) {}

  /// The address of the module's entry. `tables` are its external variables.
  Result<void *> load(llvm::Module &module,
                      const llvm::StringMap<void *> &tables);

private:
  llvm::Expected<void *> link(llvm::Module &module,
                              const llvm::StringMap<void *> &tables);
  llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
  compile(llvm::Module &module) const;

  std::string cacheFolder;
  std::unique_ptr<llvm::TargetMachine> generator;
  std::unique_ptr<llvm::orc::LLJIT> jit;
  int loaded = 0;
};

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_HOSTCODE_H
