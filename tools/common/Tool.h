// What every tool does, whether or not it links LLVM.

#ifndef MOE_TOOLS_COMMON_TOOL_H
#define MOE_TOOLS_COMMON_TOOL_H

#include <string>
#include <string_view>

namespace moe {

/// Makes the process careful with files; see FileRoles.h and Interrupt.h.
void startTool();

/// What --version prints.
std::string describeVersion(std::string_view tool);

} // namespace moe

#endif // MOE_TOOLS_COMMON_TOOL_H
