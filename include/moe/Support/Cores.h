#ifndef MOE_SUPPORT_CORES_H
#define MOE_SUPPORT_CORES_H

#include <optional>
#include <string>

namespace moe {

/// How many threads can run at once without being throttled: the lesser of the
/// calling thread's affinity and `findCpuQuota`.
unsigned countUsableCores();

/// The whole cores, at least 1, in the tightest CPU quota of this process's
/// cgroup and those above it. /proc and the mounts are looked for under `root`.
std::optional<unsigned> findCpuQuota(const std::string &root = "");

} // namespace moe

#endif // MOE_SUPPORT_CORES_H
