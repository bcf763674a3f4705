// Picks the best of an artifact's executables for this machine.

#ifndef MOE_RUNTIME_CORE_CHOOSEDEVICE_H
#define MOE_RUNTIME_CORE_CHOOSEDEVICE_H

#include "core/Device.h"
#include "moe/moert.h"

namespace moe::runtime {

using Executables = std::vector<const schema::Executable *>;
Executables allExecutables(const Artifact &artifact);
/// Each target once, separated by commas.
std::string listTargets(const Executables &executables);
moe_device deviceKindOf(const schema::Executable &executable);

struct Choice {
  const schema::Executable *executable = nullptr;
  std::unique_ptr<Device> device;
};

/// Prefers CUDA, then HIP, then Vulkan, then the CPU. The error says which
/// target this machine needs.
Result<Choice> chooseDevice(const Executables &executables,
                            const moe_context_options &options);

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_CHOOSEDEVICE_H
