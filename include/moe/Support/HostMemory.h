#ifndef MOE_SUPPORT_HOSTMEMORY_H
#define MOE_SUPPORT_HOSTMEMORY_H

#include <cstdint>

namespace moe {

/// In bytes: the least of what the machine and this process's cgroups allow.
struct HostMemory {
  uint64_t total;
  /// What the process can take without swapping. Cached files count as free.
  uint64_t available;
};

HostMemory measureHostMemory();

} // namespace moe

#endif // MOE_SUPPORT_HOSTMEMORY_H
