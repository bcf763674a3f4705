#ifndef MOE_RUNTIME_CORE_FORK_H
#define MOE_RUNTIME_CORE_FORK_H

#include "moe/Support/Result.h"

#include <atomic>
#include <pthread.h>

namespace moe::runtime {

/// Counts the forks that led to this process. What was made in an earlier
/// generation has lost its threads, and its locks may be held for ever. Unlike
/// `getpid`, reading this costs no system call.
inline unsigned forkGeneration = 0;

inline const int forkHandlerStatus =
    pthread_atfork(nullptr, nullptr, [] { ++forkGeneration; });

constexpr const char *inheritedReason =
    "this process was forked after the GPU's driver had started; fork earlier, "
    "or start a new program";

/// Starts a driver once, unless another generation has.
template <typename Driver, Result<Driver> (*load)()>
Result<Driver> loadOnce() {
  // Set before the loading starts, since a child that is forked meanwhile would
  // wait for it to end.
  constexpr unsigned none = ~0U;
  static std::atomic<unsigned> owner = none;
  static std::atomic<bool> hasFailed = false;
  unsigned first = none;
  if (!owner.compare_exchange_strong(first, forkGeneration) &&
      first != forkGeneration && !hasFailed)
    return Error{inheritedReason};
  static const Result<Driver> driver = load();
  hasFailed = !driver;
  return driver;
}

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_FORK_H
