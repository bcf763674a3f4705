#ifndef MOE_RUNTIME_VULKAN_BUFFER_H
#define MOE_RUNTIME_VULKAN_BUFFER_H

#include "vulkan/Gpu.h"

namespace moe::vulkan {

/// Memory with an address that kernels can use. Freeing it waits for the
/// default stream.
class Buffer {
public:
  enum class Place : uint8_t { Device, Host };
  using Made = Result<std::unique_ptr<Buffer>>;

  static uint64_t largest(const Gpu &gpu);
  /// Its address on the device is aligned to `runtime::allocationAlignment`.
  static Made allocate(std::shared_ptr<Gpu> gpu, uint64_t bytes, Place place);
  /// Pins the pages that hold these bytes.
  static Made import(std::shared_ptr<Gpu> gpu, const void *host,
                     uint64_t bytes);
  Buffer(const Buffer &) = delete;
  ~Buffer();

  std::byte *onDevice = nullptr;
  /// Null unless it is in host memory.
  std::byte *onHost = nullptr;

private:
  explicit Buffer(std::shared_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}
  /// Takes memory of the first of `kinds` that the device has.
  Status create(uint64_t bytes, std::span<const VkMemoryPropertyFlags> kinds,
                void *imported);

  std::shared_ptr<Gpu> gpu;
  VkBuffer buffer = nullptr;
  VkDeviceMemory memory = nullptr;
};

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_BUFFER_H
