// What a driver provides: memory and launches for one executable.

#ifndef MOE_RUNTIME_CORE_DEVICE_H
#define MOE_RUNTIME_CORE_DEVICE_H

#include "core/Link.h"
#include "moe/Artifact/Artifact.h"

#include <memory>

namespace moe::runtime {

/// Allocations and workspaces start at a multiple of this.
constexpr uint64_t allocationAlignment = 256;

constexpr uint64_t alignUp(uint64_t bytes) {
  return (bytes + allocationAlignment - 1) / allocationAlignment *
         allocationAlignment;
}

struct KernelCall {
  uint32_t kernel;
  uint32_t blocks;
  int32_t tokens;
  std::span<void *> operands;
};

class Device {
public:
  struct Deleter {
    Device *device = nullptr;
    void operator()(void *memory) const { device->release(memory); }
  };
  using Memory = std::unique_ptr<std::byte, Deleter>;

  virtual ~Device() = default;

  virtual std::string name() const = 0;
  /// Whether kernels can read the host's memory.
  virtual bool isHost() const = 0;
  /// What kernels assume of inputs, outputs and weights.
  virtual uint64_t operandAlignment() const = 0;

  /// Gives exactly `bytes`, so that a memory checker sees any overrun.
  virtual Result<Memory> allocate(uint64_t bytes) = 0;
  virtual uint64_t largestAllocation() const { return UINT64_MAX; }
  virtual void release(void *memory) = 0;
  virtual Result<std::unique_ptr<Link>> openLink() {
    return makeError("only a GPU has a link to the host");
  }

  /// These four follow the work on the default stream, and wait.
  virtual Status write(void *memory, const void *host, uint64_t bytes) = 0;
  virtual Status read(void *host, const void *memory, uint64_t bytes) = 0;
  /// Within the device's memory, between ranges that do not overlap.
  virtual Status copy(void *target, const void *source, uint64_t bytes) {
    return write(target, source, bytes);
  }
  virtual Status synchronize() = 0;

  virtual Status launch(const KernelCall &call, void *stream) = 0;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_DEVICE_H
