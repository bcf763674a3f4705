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

/// Whether a GPU can give `bytes`, and keep as much free as --fit does. ggml
/// draws on that while it runs, and aborts if it fails.
bool canSpare(Device *gpu, uint64_t bytes);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_MEMORY_H
