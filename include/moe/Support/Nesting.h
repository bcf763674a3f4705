#ifndef MOE_SUPPORT_NESTING_H
#define MOE_SUPPORT_NESTING_H

#include "moe/Support/Result.h"

#include <string_view>

namespace moe {

/// MLIR parses and prints by recursion, with no limit. This refuses IR that
/// would overflow the stack, with a message that continues the file's name.
Status checkIrNesting(std::string_view text);

} // namespace moe

#endif // MOE_SUPPORT_NESTING_H
