// Owners of what the plug-in makes with ggml.

#ifndef MOE_LLAMA_CPP_OWNERS_H
#define MOE_LLAMA_CPP_OWNERS_H

#include "Abi.h"
#include "core/Device.h"

#include <memory>

namespace moe::ggml {

/// Room for some nodes of the plug-in's own.
class Nodes {
public:
  explicit Nodes(size_t count)
      : context(api.init({count * api.tensor_overhead(), nullptr, true}),
                api.free) {}

  Context *get() const { return context.get(); }

  /// A node that calls `function` on each of the CPU's threads.
  Tensor *custom(CustomOp function, void *data) const {
    constexpr int f32 = 0;
    constexpr int allThreads = -1;
    Tensor *node = api.custom_4d(get(), f32, 1, 1, 1, 1, nullptr, 0, function,
                                 allThreads, data);
    node->flags |= Tensor::Compute;
    return node;
  }

private:
  std::unique_ptr<Context, void (*)(Context *)> context;
};

/// Memory on a device, aligned as the runtime wants it.
class Memory {
public:
  static Result<Memory> allocate(Device *device, uint64_t bytes) {
    Memory memory;
    memory.buffer.reset(
        api.backend_buft_alloc_buffer(api.backend_dev_buffer_type(device),
                                      bytes + runtime::allocationAlignment));
    if (!memory.buffer)
      return makeError("there is no room for ", bytes >> 20, " MiB more");
    memory.bytes = bytes;
    return memory;
  }

  Buffer *getBuffer() const { return buffer.get(); }
  uint64_t size() const { return bytes; }
  std::byte *data() const {
    auto *base =
        static_cast<std::byte *>(api.backend_buffer_get_base(&*buffer));
    auto address = reinterpret_cast<uintptr_t>(base);
    return base + (runtime::alignUp(address) - address);
  }

private:
  struct Free {
    void operator()(Buffer *buffer) const { api.backend_buffer_free(buffer); }
  };
  std::unique_ptr<Buffer, Free> buffer;
  uint64_t bytes = 0;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_OWNERS_H
