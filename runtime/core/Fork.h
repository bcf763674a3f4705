#ifndef MOE_RUNTIME_CORE_FORK_H
#define MOE_RUNTIME_CORE_FORK_H

#include <pthread.h>

namespace moe::runtime {

/// Counts the forks that led to this process. What was made in an earlier
/// generation has lost its threads, and its locks may be held for ever. Unlike
/// `getpid`, reading this costs no system call.
inline unsigned forkGeneration = 0;

inline const int forkHandlerStatus =
    pthread_atfork(nullptr, nullptr, [] { ++forkGeneration; });

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_FORK_H
