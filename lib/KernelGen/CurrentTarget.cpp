#include "moe/KernelGen/CurrentTarget.h"

#include "llvm/Support/ErrorHandling.h"

namespace moe::gen {

static thread_local const Target *current = nullptr;

TargetScope::TargetScope(const Target &target) : outer(current) {
  current = &target;
}

TargetScope::~TargetScope() { current = outer; }

const Target &target() {
  if (!current)
    llvm::reportFatalInternalError("a generator ran outside a TargetScope");
  return *current;
}

} // namespace moe::gen
