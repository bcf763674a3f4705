#ifndef MOE_RUNTIME_CPU_FEATURES_H
#define MOE_RUNTIME_CPU_FEATURES_H

#include <string_view>

namespace moe::cpu {

/// Takes LLVM's name of an instruction set extension. A name that this runtime
/// cannot test for counts as missing.
bool hasFeature(std::string_view name);

} // namespace moe::cpu

#endif // MOE_RUNTIME_CPU_FEATURES_H
