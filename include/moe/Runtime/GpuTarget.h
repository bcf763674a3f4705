#ifndef MOE_RUNTIME_GPUTARGET_H
#define MOE_RUNTIME_GPUTARGET_H

#include "moe/Support/Result.h"

namespace moe {

/// The target of this machine's GPU, such as "sm_90a" or "sm_86", whether or
/// not the compiler knows it; or why there is no GPU to use.
Result<std::string> detectGpuTarget(int ordinal = 0);

} // namespace moe

#endif // MOE_RUNTIME_GPUTARGET_H
