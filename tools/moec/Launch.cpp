#include "Launch.h"

#include <cstring>
#include <unistd.h>

namespace moe {

namespace fs = std::filesystem;

fs::path findTools() { return fs::canonical("/proc/self/exe").parent_path(); }

static void prepend(Variables &variables, const char *name,
                    const std::string &entry) {
  const char *inherited = std::getenv(name);
  std::string &list =
      variables.try_emplace(name, inherited ? inherited : "").first->second;
  list = list.empty() ? entry : entry + ":" + list;
}

Status addPreload(Variables &variables, const char *library) {
  fs::path prefix = findTools().parent_path();
  fs::path folder =
      prefix / (fs::exists(prefix / MOE_LIBDIR / library) ? MOE_LIBDIR : "lib");
  if (!fs::exists(folder / library))
    return makeError((folder / library).string(),
                     " is missing; install moec again");
  // ld.so(8) splits both lists, and expands words in them, with no escapes.
  if (folder.native().find_first_of(":;$") != std::string::npos)
    return makeError("no library can be preloaded from ", folder.string(),
                     "; move moec to a path without : ; or $");
  bool hasSpace = folder.native().find(' ') != std::string::npos;
  if (hasSpace)
    prepend(variables, "LD_LIBRARY_PATH", folder);
  prepend(variables, "LD_PRELOAD", hasSpace ? library : folder / library);
  return {};
}

Error becomeProgram(char *const *command, const Variables &variables) {
  for (const auto &[name, value] : variables)
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  execvp(command[0], command);
  return makeError("cannot run ", command[0], ": ", std::strerror(errno));
}

} // namespace moe
