#ifndef MOE_TOOLS_MOEC_CHECK_H
#define MOE_TOOLS_MOEC_CHECK_H

#include "moe/Support/Result.h"

namespace moe {

/// Runs a program with and without the plug-in, prints what it finds, and says
/// whether all is well. `command` ends in null, and `reportPath` may be null.
Result<bool> checkProgram(char *const *command, const char *reportPath);

} // namespace moe

#endif // MOE_TOOLS_MOEC_CHECK_H
