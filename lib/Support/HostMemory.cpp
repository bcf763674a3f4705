#include "moe/Support/HostMemory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>

namespace moe {

namespace fs = std::filesystem;

/// The number after the word `key`, or else the one that the file starts with.
static std::optional<int64_t> readNumber(const fs::path &path,
                                         std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

/// The files are those of the kernel's cgroup-v2.rst and cgroup-v1/memory.rst.
static void limitToGroup(HostMemory &memory, const fs::path &group) {
  auto getCached = [&](const std::string &prefix) {
    fs::path statistics = group / "memory.stat";
    return readNumber(statistics, prefix + "active_file").value_or(0) +
           readNumber(statistics, prefix + "inactive_file").value_or(0);
  };
  int64_t limit = INT64_MAX;
  for (const char *name :
       {"memory.max", "memory.high", "memory.limit_in_bytes"})
    limit = std::min(limit, readNumber(group / name).value_or(limit));
  int64_t used = 0;
  if (auto current = readNumber(group / "memory.current"))
    used = *current - getCached("");
  else if (auto usage = readNumber(group / "memory.usage_in_bytes"))
    used = *usage - getCached("total_");
  memory.total = std::min<uint64_t>(memory.total, limit);
  memory.available = std::min<uint64_t>(
      memory.available, limit - std::clamp<int64_t>(used, 0, limit));
}

HostMemory measureHostMemory() {
  auto readBytes = [](std::string_view key) -> uint64_t {
    auto kibibytes = readNumber("/proc/meminfo", key);
    return kibibytes ? *kibibytes * 1024 : INT64_MAX;
  };
  HostMemory memory{readBytes("MemTotal:"), readBytes("MemAvailable:")};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controller, path; getline(groups, id, ':') &&
                                         getline(groups, controller, ':') &&
                                         getline(groups, path);) {
    if (!controller.empty() && controller != "memory")
      continue;
    // A container may have its own group at the top, and none of the names.
    fs::path group = fs::path("/sys/fs/cgroup") / controller;
    limitToGroup(memory, group);
    for (const fs::path &name : fs::path(path).relative_path())
      limitToGroup(memory, group /= name);
  }
  return memory;
}

} // namespace moe
