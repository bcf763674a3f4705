#ifndef MOE_TOOLS_COMMON_STACKOVERFLOW_H
#define MOE_TOOLS_COMMON_STACKOVERFLOW_H

#include <string_view>

namespace moe {

/// From now on, overflowing the main thread's stack prints an error and exits
/// with status 1. MLIR parses, checks and prints by recursion, with no limit.
/// Other crashes go to the handler that was there before. Call it after
/// InitLLVM.
void reportStackOverflow(std::string_view tool);

} // namespace moe

#endif // MOE_TOOLS_COMMON_STACKOVERFLOW_H
