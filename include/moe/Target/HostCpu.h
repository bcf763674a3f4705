// What this machine's processor can do, for the compiler and the runtime alike.

#ifndef MOE_TARGET_HOSTCPU_H
#define MOE_TARGET_HOSTCPU_H

#include <string_view>

namespace moe {

/// Takes LLVM's name of an instruction set extension. One that no kernel uses
/// counts as missing.
bool hostCpuHas(std::string_view feature);

} // namespace moe

#endif // MOE_TARGET_HOSTCPU_H
