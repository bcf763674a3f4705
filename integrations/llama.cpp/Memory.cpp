#include "Memory.h"

#include "Loading.h"
#include "Vulkan/VulkanGpu.h"
#include "core/Device.h"

#include <sys/mman.h>

namespace moe::ggml {

Result<Memory> Memory::allocate(Device *device, uint64_t bytes) {
  Memory memory;
  memory.bytes = bytes;
  if (isGpu(device)) {
    // Vulkan promises no alignment of a buffer's address.
    uint64_t slack = isVulkan(device) ? runtime::allocationAlignment : 0;
    if (Buffer *buffer = allocateAsStock(device, bytes + slack)) {
      std::byte *base = addressOf(buffer, api.backend_buffer_get_base(buffer));
      auto address = reinterpret_cast<uintptr_t>(base);
      memory.start = {base + (slack ? runtime::alignUp(address) - address : 0),
                      [=](std::byte *) { api.backend_buffer_free(buffer); }};
    }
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

uint64_t measureFreeBytes(Device *gpu) {
  size_t free = 0;
  size_t total = 0;
  api.backend_dev_memory(gpu, &free, &total);
  return free;
}

} // namespace moe::ggml
