#include "Report.h"

#include "Tool.h"
#include "moe/Support/Cores.h"
#include "moe/Support/HostMemory.h"
#include "moe/Support/OutputFiles.h"

#include <fstream>
#include <sys/utsname.h>

namespace moe {

/// What follows `key` and its colon.
static std::string lookUp(const char *path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; getline(file, line);)
    if (size_t colon = line.find(": ");
        line.starts_with(key) && colon != line.npos)
      return line.substr(colon + 2);
  return "unknown";
}

Status writeReport(const std::string &path, std::string findings) {
  if (const char *home = std::getenv("HOME");
      home && std::string_view(home).size() > 1)
    for (size_t at = 0; (at = findings.find(home, at)) != findings.npos; ++at)
      findings.replace(at, std::string_view(home).size(), "~");
  utsname system{};
  uname(&system);
  std::ostringstream text;
  text << describeVersion("moec") << "System      " << system.sysname << ' '
       << system.release << ", " << (measureHostMemory().total >> 20)
       << " MiB\n"
       << "CPU         " << lookUp("/proc/cpuinfo", "model name") << ", "
       << countUsableCores() << " usable cores\n"
       << "Driver      " << lookUp("/proc/driver/nvidia/version", "NVRM")
       << '\n'
       << findings;
  return writeFileAtomically(path, text.str());
}

} // namespace moe
