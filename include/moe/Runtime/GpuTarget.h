// Which GPU this machine has, and which code runs on it.

#ifndef MOE_RUNTIME_GPUTARGET_H
#define MOE_RUNTIME_GPUTARGET_H

#include "moe/Support/Result.h"
#include "moe/moert.h"

#include <optional>
#include <string_view>

namespace moe {

struct Target;

/// The architecture of this machine's GPU, such as "sm_90a", "sm_87" or
/// "gfx1100", whether or not the compiler knows it; or why there is no GPU to
/// use. With MOE_ANY_DEVICE, NVIDIA's comes before AMD's, and Vulkan, whose
/// code no card has run yet, is not asked.
Result<std::string> detectGpuTarget(int ordinal = 0,
                                    moe_device kind = MOE_ANY_DEVICE);

/// Empty if code for `target` does not run on `gpu`. Lower is better: an exact
/// match, then the newest compatible cubin, then the newest PTX.
std::optional<int> rankGpuCode(std::string_view target, bool hasBinary,
                               bool hasPtx, std::string_view gpu);

/// The best target to compile for, or that `gpu` is not supported.
Result<const Target *> findTargetForGpu(std::string_view gpu);

} // namespace moe

#endif // MOE_RUNTIME_GPUTARGET_H
