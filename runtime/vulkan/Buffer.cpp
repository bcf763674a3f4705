#include "vulkan/Buffer.h"

#include "core/Device.h"
#include "moe/Support/MappedFile.h"

#include <bit>
#include <optional>

namespace moe::vulkan {

constexpr auto hostPages =
    VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT;
constexpr VkMemoryPropertyFlags coherent =
    VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
constexpr std::array<VkMemoryPropertyFlags, 2> hostKinds = {
    coherent | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, coherent};
constexpr std::array<VkMemoryPropertyFlags, 1> deviceKinds = {
    VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};

static std::optional<uint32_t>
findType(const VkPhysicalDeviceMemoryProperties &memory, uint32_t allowed,
         std::span<const VkMemoryPropertyFlags> kinds, uint64_t bytes) {
  for (VkMemoryPropertyFlags kind : kinds)
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i)
      if (auto [flags, heap] = memory.memoryTypes[i];
          (allowed >> i & 1) && (flags & kind) == kind &&
          bytes <= memory.memoryHeaps[heap].size)
        return i;
  return std::nullopt;
}

Status Buffer::create(uint64_t bytes,
                      std::span<const VkMemoryPropertyFlags> kinds,
                      void *imported) {
  const Api &api = gpu->api;
  const Adapter &adapter = gpu->adapter;
  VkExternalMemoryBufferCreateInfo external{
      .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
      .handleTypes = hostPages};
  VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                          .pNext = imported ? &external : nullptr,
                          .size = bytes,
                          .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                   VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  std::string subject = std::to_string(bytes) + " bytes for the GPU";
  auto verify = [&](VkResult result) {
    return check(result, imported ? "pin " : "allocate ", subject.c_str());
  };
  MOE_TRY(verify(api.vkCreateBuffer(gpu->device, &info, nullptr, &buffer)));
  VkMemoryRequirements needs;
  api.vkGetBufferMemoryRequirements(gpu->device, buffer, &needs);
  if (imported) {
    VkMemoryHostPointerPropertiesEXT pages{
        VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    MOE_TRY(verify(
        api.describeHostMemory(gpu->device, hostPages, imported, &pages)));
    needs.memoryTypeBits &= pages.memoryTypeBits;
  }
  std::optional<uint32_t> type =
      findType(adapter.memory, needs.memoryTypeBits, kinds, needs.size);
  if (!type || (imported && needs.size > bytes))
    return verify(VK_ERROR_OUT_OF_DEVICE_MEMORY);

  VkImportMemoryHostPointerInfoEXT source{
      .sType = VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT,
      .handleType = hostPages,
      .pHostPointer = imported};
  VkMemoryAllocateFlagsInfo flags{
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
      .pNext = imported ? &source : nullptr,
      .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  VkMemoryAllocateInfo allocation{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  &flags, imported ? bytes : needs.size, *type};
  MOE_TRY(
      verify(api.vkAllocateMemory(gpu->device, &allocation, nullptr, &memory)));
  MOE_TRY(verify(api.vkBindBufferMemory(gpu->device, buffer, memory, 0)));
  VkBufferDeviceAddressInfo address{
      .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer};
  onDevice = std::bit_cast<std::byte *>(
      api.vkGetBufferDeviceAddress(gpu->device, &address));
  return {};
}

uint64_t Buffer::largest(const Gpu &gpu) {
  // Aligning may add to both ends.
  return std::min(gpu.adapter.v11.maxMemoryAllocationSize,
                  gpu.adapter.v13.maxBufferSize) -
         2 * std::max(gpu.importAlignment, runtime::allocationAlignment);
}

static Status checkSize(const Gpu &gpu, uint64_t bytes) {
  MOE_TRY(gpu.checkAlive());
  uint64_t most = Buffer::largest(gpu);
  if (bytes <= most)
    return {};
  return makeError(
      "cannot allocate ", bytes, " bytes for the GPU: a buffer of ",
      gpu.adapter.v10.deviceName, " holds at most ", most,
      "; if that is the workspace, compile with --workspace-limit");
}

Buffer::Made Buffer::allocate(std::shared_ptr<Gpu> gpu, uint64_t bytes,
                              Place place) {
  MOE_TRY(checkSize(*gpu, bytes));
  std::unique_ptr<Buffer> made(new Buffer(gpu));
  MOE_TRY(made->create(bytes + runtime::allocationAlignment,
                       place == Place::Host ? std::span(hostKinds).subspan(0)
                                            : std::span(deviceKinds).subspan(0),
                       nullptr));
  uint64_t address = std::bit_cast<uint64_t>(made->onDevice);
  uint64_t skipped = runtime::alignUp(address) - address;
  made->onDevice += skipped;
  if (place == Place::Device)
    return made;
  void *mapped = nullptr;
  MOE_TRY(check(gpu->api.vkMapMemory(gpu->device, made->memory, 0,
                                     VK_WHOLE_SIZE, 0, &mapped),
                "map host memory for the GPU"));
  made->onHost = static_cast<std::byte *>(mapped) + skipped;
  return made;
}

Buffer::Made Buffer::import(std::shared_ptr<Gpu> gpu, const void *host,
                            uint64_t bytes) {
  uint64_t page = gpu->importAlignment;
  if (!page)
    return makeError("cannot pin memory: that takes a device of moec's own "
                     "with " VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  // Once NVIDIA's driver has refused such pages, all its allocations fail.
  if (findFileMapping(host))
    return makeError("cannot pin a mapped file through Vulkan");
  MOE_TRY(checkSize(*gpu, bytes));
  std::unique_ptr<Buffer> made(new Buffer(std::move(gpu)));
  made->onHost = static_cast<std::byte *>(const_cast<void *>(host));
  uint64_t skipped = std::bit_cast<uint64_t>(host) % page;
  MOE_TRY(made->create((skipped + bytes + page - 1) / page * page, hostKinds,
                       made->onHost - skipped));
  made->onDevice += skipped;
  return made;
}

Buffer::~Buffer() {
  if (gpu->isInherited())
    return;
  (void)gpu->finish();
  gpu->api.vkDestroyBuffer(gpu->device, buffer, nullptr);
  gpu->api.vkFreeMemory(gpu->device, memory, nullptr);
}

} // namespace moe::vulkan
