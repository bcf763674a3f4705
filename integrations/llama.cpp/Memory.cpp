#include "Memory.h"

#include "Loading.h"

#include <sys/mman.h>

namespace moe::ggml {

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

uint64_t measureFreeBytes(Device *gpu) {
  size_t free = 0;
  size_t total = 0;
  api.backend_dev_memory(gpu, &free, &total);
  return free;
}

} // namespace moe::ggml
