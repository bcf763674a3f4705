#include "Memory.h"

#include "Loading.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sys/mman.h>

namespace moe::ggml {

namespace fs = std::filesystem;

Result<Memory> Memory::allocate(Device *device, uint64_t bytes) {
  Memory memory;
  memory.bytes = bytes;
  if (isGpu(device)) {
    if (Buffer *buffer = allocateAsStock(device, bytes))
      memory.start = {
          static_cast<std::byte *>(api.backend_buffer_get_base(buffer)),
          [=](std::byte *) { api.backend_buffer_free(buffer); }};
  } else if (void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
             pages != MAP_FAILED) {
    memory.start = {static_cast<std::byte *>(pages),
                    [=](std::byte *) { munmap(pages, bytes); }};
  }
  if (!memory)
    return makeError("there is no room for ", bytes >> 20, " MiB more");
  return memory;
}

bool canSpare(Device *gpu, uint64_t bytes) {
  constexpr uint64_t margin = uint64_t{1} << 30;
  size_t free = 0;
  size_t total = 0;
  api.backend_dev_memory(gpu, &free, &total);
  return free >= bytes + margin;
}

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
static int64_t getRoomInGroup(const fs::path &group) {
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
  return limit - std::clamp<int64_t>(used, 0, limit);
}

uint64_t getAvailableHostBytes() {
  auto kibibytes = readNumber("/proc/meminfo", "MemAvailable:");
  int64_t bytes = kibibytes ? *kibibytes * 1024 : INT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controller, path; getline(groups, id, ':') &&
                                         getline(groups, controller, ':') &&
                                         getline(groups, path);) {
    if (!controller.empty() && controller != "memory")
      continue;
    // A container may have its own group at the top, and none of the names.
    fs::path group = fs::path("/sys/fs/cgroup") / controller;
    bytes = std::min(bytes, getRoomInGroup(group));
    for (const fs::path &name : fs::path(path).relative_path())
      bytes = std::min(bytes, getRoomInGroup(group /= name));
  }
  return bytes;
}

} // namespace moe::ggml
