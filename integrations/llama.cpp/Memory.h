#ifndef MOE_LLAMA_CPP_MEMORY_H
#define MOE_LLAMA_CPP_MEMORY_H

#include "Abi.h"

#include <memory>

namespace moe::ggml {

/// Memory on a device, aligned as the runtime wants it. When freed, it goes
/// back to the system and not to a heap.
class Memory {
public:
  static Result<Memory> allocate(Device *device, uint64_t bytes);

  explicit operator bool() const { return start != nullptr; }
  std::byte *data() const { return start.get(); }
  uint64_t size() const { return start ? bytes : 0; }

private:
  std::shared_ptr<std::byte> start;
  uint64_t bytes = 0;
};

/// What --fit keeps free on a GPU. ggml draws on that while it runs, and aborts
/// if it fails.
constexpr uint64_t gpuMargin = uint64_t{1} << 30;

uint64_t measureFreeBytes(Device *gpu);
inline bool canSpare(Device *gpu, uint64_t bytes) {
  return measureFreeBytes(gpu) >= bytes + gpuMargin;
}

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_MEMORY_H
