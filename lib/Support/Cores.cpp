// The files are described in proc(5) and cgroups(7).

#include "moe/Support/Cores.h"

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <fstream>
#include <sched.h>
#include <sstream>
#include <thread>

namespace fs = std::filesystem;

static bool listsCpu(const std::string &controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// mountinfo writes a space as \040.
static fs::path unescape(std::string text) {
  for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at)
    text.replace(at, 4, 1,
                 char(std::strtol(text.substr(at + 1, 3).c_str(), nullptr, 8)));
  return text;
}

/// A line is "ID:CONTROLLERS:PATH". Version 2's has no controllers.
static fs::path findGroup(const std::string &root, bool isVersion2) {
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; getline(file, id, ':') &&
                                          getline(file, controllers, ':') &&
                                          getline(file, path);)
    if (isVersion2 ? controllers.empty() : listsCpu(controllers))
      return path;
  return {};
}

/// No limit is "max" in version 2, and -1 in version 1.
static int64_t readQuota(const fs::path &group, bool isVersion2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (isVersion2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::max<int64_t>(quota / period, 1)
                                 : INT_MAX;
}

std::optional<unsigned> moe::findCpuQuota(const std::string &root) {
  int64_t cores = INT_MAX;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped, top, mountPoint, type, options;
    fields >> skipped >> skipped >> skipped >> top >> mountPoint;
    while (fields >> skipped && skipped != "-")
      ;
    fields >> type >> skipped >> options;
    bool isVersion2 = type == "cgroup2";
    if (!isVersion2 && !(type == "cgroup" && listsCpu(options)))
      continue;

    // A container may see only a part of the tree, from `top` down.
    fs::path below =
        findGroup(root, isVersion2).lexically_relative(unescape(top));
    if (below.empty() || *below.begin() == "..")
      continue;
    fs::path group = root + unescape(mountPoint).string();
    cores = std::min(cores, readQuota(group, isVersion2));
    for (const fs::path &name : below)
      cores = std::min(cores, readQuota(group /= name, isVersion2));
  }
  return cores < INT_MAX ? std::optional<unsigned>(cores) : std::nullopt;
}

unsigned moe::countUsableCores() {
  // One set has room for 1024 cores, and Linux for 8192.
  std::array<cpu_set_t, 8> sets;
  unsigned cores = sched_getaffinity(0, sizeof sets, sets.data()) == 0
                       ? CPU_COUNT_S(sizeof sets, sets.data())
                       : std::max(std::thread::hardware_concurrency(), 1U);
  return std::min(cores, findCpuQuota().value_or(cores));
}
