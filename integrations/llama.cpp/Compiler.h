#ifndef MOE_LLAMA_CPP_COMPILER_H
#define MOE_LLAMA_CPP_COMPILER_H

#include "moe/Support/Result.h"

#include <vector>

namespace moe::ggml {

/// Gives the path of moe-compile. An error holds the command to run by hand.
Result<std::string> findCompiler(const std::vector<std::string> &arguments);

Status runCompiler(const std::string &compiler,
                   std::vector<std::string> arguments);

/// A variable of the environment. Null if it is unset or empty.
const char *getSetting(const char *name);
/// Whether it is set, to anything but 0.
bool isSwitchedOn(const char *name);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_COMPILER_H
