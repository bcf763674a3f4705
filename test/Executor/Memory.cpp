#include "Memory.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace moe::executor {

void poison(void *begin, size_t bytes) {
  auto *memory = static_cast<char *>(begin);
  for (size_t i = 0; i + 2 <= bytes; i += 2)
    std::memcpy(memory + i, &poisonPattern, 2);
  if (bytes % 2)
    std::memcpy(memory + bytes - 1, &poisonPattern, 1);
}

/// Lies on both sides of an allocation, so that no stray access hits another.
constexpr size_t gapBytes = size_t(1) << 30;

GlobalMemory &GlobalMemory::get() {
  // Never destroyed: a program may free memory while it exits.
  static auto *memory = new GlobalMemory;
  return *memory;
}

void *GlobalMemory::allocate(size_t bytes) {
  if (bytes > SIZE_MAX - 2 * gapBytes)
    return nullptr;
  void *area = mmap(nullptr, bytes + 2 * gapBytes, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED)
    return nullptr;
  char *memory = static_cast<char *>(area) + gapBytes;
  if (mprotect(memory, bytes, PROT_READ | PROT_WRITE) != 0) {
    munmap(area, bytes + 2 * gapBytes);
    return nullptr;
  }
  poison(memory, bytes);
  auto begin = reinterpret_cast<uintptr_t>(memory);
  allocations.insert(
      std::ranges::upper_bound(allocations, begin, {}, &Allocation::begin),
      {begin, bytes});
  return memory;
}

void GlobalMemory::release(void *memory) {
  auto found = std::ranges::find(
      allocations, reinterpret_cast<uintptr_t>(memory), &Allocation::begin);
  if (found == allocations.end())
    return;
  munmap(static_cast<char *>(memory) - gapBytes, found->bytes + 2 * gapBytes);
  allocations.erase(found);
  latest = {};
}

GlobalMemory::Allocation GlobalMemory::nearest(uintptr_t address) const {
  auto after = std::ranges::upper_bound(allocations, address + gapBytes, {},
                                        &Allocation::begin);
  return after == allocations.begin() ? Allocation() : after[-1];
}

bool GlobalMemory::contains(uintptr_t address, size_t bytes) const {
  if (latest.contains(address, bytes))
    return true;
  latest = nearest(address);
  return latest.contains(address, bytes);
}

std::string GlobalMemory::locate(uintptr_t address) const {
  Allocation allocation = nearest(address);
  auto offset = static_cast<int64_t>(address - allocation.begin);
  if (!allocation.bytes || offset > int64_t(allocation.bytes + gapBytes))
    return "far from any allocation";
  return "at byte " + std::to_string(offset) + " of an allocation of " +
         std::to_string(allocation.bytes);
}

// A byte's mark is one of these, or a wave's number plus one.
constexpr uint8_t noWave = 0;
constexpr uint8_t severalWaves = 0xff;

void SharedMemory::reset(size_t bytes) {
  usedBytes = bytes;
  contents.resize(bytes / sizeof(Page) + 1);
  poison(contents.data(), bytes);
  passBarrier();
}

void SharedMemory::passBarrier() {
  readers.assign(size(), noWave);
  writers.assign(size(), noWave);
}

template <size_t Bytes>
static bool mark(uint8_t *__restrict same, const uint8_t *__restrict opposite,
                 uint8_t own) {
  uint8_t conflicts = 0;
  for (size_t i = 0; i < Bytes; ++i) {
    conflicts |= opposite[i] == own ? noWave : opposite[i];
    same[i] = same[i] == noWave || same[i] == own ? own : severalWaves;
  }
  return conflicts == 0;
}

static bool mark(uint8_t *same, const uint8_t *opposite, size_t bytes,
                 unsigned wave) {
  if (bytes == 16)
    return mark<16>(same, opposite, wave + 1);
  bool isAlone = true;
  for (size_t i = 0; i < bytes; ++i)
    isAlone &= mark<1>(same + i, opposite + i, wave + 1);
  return isAlone;
}

bool SharedMemory::noteRead(size_t offset, size_t bytes, unsigned wave) {
  return mark(readers.data() + offset, writers.data() + offset, bytes, wave);
}

bool SharedMemory::noteWrite(size_t offset, size_t bytes, unsigned wave) {
  return mark(writers.data() + offset, readers.data() + offset, bytes, wave);
}

} // namespace moe::executor
