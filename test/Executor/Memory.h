// A GPU's memories, which know their bounds and start out poisoned.

#ifndef MOE_TEST_EXECUTOR_MEMORY_H
#define MOE_TEST_EXECUTOR_MEMORY_H

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace moe::executor {

/// Each two bytes: NaN as f32, bf16 and f16, and far out of range as an index.
constexpr uint16_t poisonPattern = 0x7fc1;
void poison(void *begin, size_t bytes);

/// Device addresses are the host's.
class GlobalMemory {
public:
  static GlobalMemory &get();

  /// Null if there is no room.
  void *allocate(size_t bytes);
  void release(void *memory);

  bool contains(uintptr_t address, size_t bytes) const;
  /// As in "at byte 64 of an allocation of 64".
  std::string locate(uintptr_t address) const;

private:
  struct Allocation {
    uintptr_t begin = 0;
    size_t bytes = 0;

    bool contains(uintptr_t address, size_t count) const {
      return address - begin <= bytes && count <= bytes - (address - begin);
    }
  };
  Allocation nearest(uintptr_t address) const;

  /// In the order of their addresses.
  std::vector<Allocation> allocations;
  mutable Allocation latest;
};

/// Notes which waves have read and written each byte since the last barrier.
class SharedMemory {
public:
  /// The address of its first byte, in the kernel's 32-bit address space.
  static constexpr uint32_t base = 1 << 16;

  void reset(size_t bytes);
  void passBarrier();

  size_t size() const { return usedBytes; }
  uint8_t *at(size_t offset) {
    return reinterpret_cast<uint8_t *>(contents.data()) + offset;
  }

  /// Each is false if another wave has done the opposite. Several waves may
  /// write a byte, since spare waves repeat the stores of others.
  bool noteRead(size_t offset, size_t bytes, unsigned wave);
  bool noteWrite(size_t offset, size_t bytes, unsigned wave);

private:
  /// The host's code counts on the alignment that a kernel may.
  struct alignas(1024) Page {
    uint8_t bytes[1024];
  };

  std::vector<Page> contents;
  size_t usedBytes = 0;
  std::vector<uint8_t> readers, writers;
};

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_MEMORY_H
