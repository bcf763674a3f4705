// A GPU module's LLVM IR, whose kernels are compiled for the host as they are
// first launched.

#ifndef MOE_TEST_EXECUTOR_MODULE_H
#define MOE_TEST_EXECUTOR_MODULE_H

#include "Machine.h"

#include <memory>

namespace moe::executor {

class Kernel {
public:
  virtual ~Kernel() = default;

  /// Copies the arguments, which `parameters` point to as in cuLaunchKernel.
  virtual Result<Launch> prepare(unsigned blocks, unsigned threads,
                                 unsigned sharedBytes, void **parameters) = 0;
  /// The error names the block, the thread and the instruction.
  virtual Status run(Machine &machine, const Launch &launch) const = 0;
};

class Module {
public:
  virtual ~Module() = default;

  /// Host code is kept in `cacheFolder`, unless that is empty.
  static Result<std::unique_ptr<Module>> parse(std::string_view ir,
                                               std::string cacheFolder = "");
  /// Null if there is none.
  virtual Kernel *findKernel(const std::string &name) = 0;
};

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_MODULE_H
