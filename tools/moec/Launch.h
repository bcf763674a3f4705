// Finds moec's parts, and starts programs with them.

#ifndef MOE_TOOLS_MOEC_LAUNCH_H
#define MOE_TOOLS_MOEC_LAUNCH_H

#include "moe/Support/Result.h"

#include <filesystem>
#include <map>

namespace moe {

constexpr const char *pluginLibrary = "libggml-moec.so";
constexpr const char *probeLibrary = "libmoec-probe.so";

/// Variables to set, over those of this process.
using Variables = std::map<std::string, std::string>;

/// The folder of this program.
std::filesystem::path findTools();

/// Puts one of moec's libraries first among those that are preloaded.
Status addPreload(Variables &variables, const char *library);

/// Returns only if the program does not start. `command` ends in null.
Error becomeProgram(char *const *command, const Variables &variables);

} // namespace moe

#endif // MOE_TOOLS_MOEC_LAUNCH_H
