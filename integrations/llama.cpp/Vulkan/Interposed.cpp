#include "Interposed.h"

#include "../Compiler.h"
#include "../Libraries.h"
#include "DeviceRequest.h"
#include "vulkan/Gpu.h"

#include <bit>
#include <cstring>
#include <map>

namespace moe::ggml::interposed {
namespace {

struct State {
  /// Guards `devices`, and every submission.
  std::mutex mutex;
  std::map<void *, Result<moe_vulkan_device>> devices;
  PFN_vkGetInstanceProcAddr find = nullptr;
  /// These are set before any replacement is handed out.
  vulkan::Api stock;
  PFN_vkGetDeviceQueue2 getQueue2 = nullptr;
};

/// Never destroyed: a host may free its model from a static destructor.
State &state = *new State;
const vulkan::Api &stock = state.stock;

thread_local Allocation latestAllocation;
thread_local AtMarkers *listener = nullptr;
thread_local bool isAtMarker = false;

PFN_vkVoidFunction findReplaced(VkInstance instance, const char *name);

VkResult createDevice(VkPhysicalDevice handle, const VkDeviceCreateInfo *info,
                      const VkAllocationCallbacks *allocator,
                      VkDevice *device) {
  DeviceRequest request(vulkan::Adapter(stock, handle), *info);
  Result<moe_vulkan_device> described = moe_vulkan_device{
      .size = sizeof(moe_vulkan_device),
      .instance = stock.instance,
      .physical_device = handle,
      .queue_family = info->pQueueCreateInfos[0].queueFamilyIndex,
      .cooperative_matrices = request.hasCooperativeMatrices,
      .get_instance_proc_addr = reinterpret_cast<void *>(findReplaced)};
  Status status = request.status;
  if (status)
    status = vulkan::check(
        stock.vkCreateDevice(handle, &request.info, allocator, device),
        "enable the features that moec needs");
  if (status) {
    described->device = *device;
  } else if (VkResult result =
                 stock.vkCreateDevice(handle, info, allocator, device)) {
    return result;
  } else {
    described = status.error();
  }
  std::lock_guard lock(state.mutex);
  state.devices[*device] = described;
  return VK_SUCCESS;
}

/// ggml asks for its queue for computing first.
void noteQueue(VkDevice device, uint32_t family, VkQueue queue) {
  std::lock_guard lock(state.mutex);
  if (auto &known = state.devices[device];
      known && !known->queue && known->queue_family == family)
    known->queue = queue;
}

void getQueue(VkDevice device, uint32_t family, uint32_t index,
              VkQueue *queue) {
  stock.vkGetDeviceQueue(device, family, index, queue);
  noteQueue(device, family, *queue);
}

void getQueue2(VkDevice device, const VkDeviceQueueInfo2 *info,
               VkQueue *queue) {
  state.getQueue2(device, info, queue);
  noteQueue(device, info->queueFamilyIndex, *queue);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches,
                VkFence fence) {
  std::lock_guard lock(state.mutex);
  return stock.vkQueueSubmit(queue, count, batches, fence);
}

VkDeviceAddress getAddress(VkDevice device,
                           const VkBufferDeviceAddressInfo *info) {
  VkDeviceAddress address = stock.vkGetBufferDeviceAddress(device, info);
  latestAllocation = {device, std::bit_cast<std::byte *>(address)};
  return address;
}

void pushConstants(VkCommandBuffer commands, VkPipelineLayout layout,
                   VkShaderStageFlags stages, uint32_t offset, uint32_t size,
                   const void *values) {
  isAtMarker =
      listener && memmem(values, size, markerBits.data(), sizeof markerBits);
  stock.vkCmdPushConstants(commands, layout, stages, offset, size, values);
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (!std::exchange(isAtMarker, false))
    return stock.vkCmdDispatch(commands, x, y, z);
  listener->record(commands);
  ++listener->count;
  // ggml knows nothing of what was read and written.
  vulkan::awaitWrites(
      stock, commands,
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
      VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT |
          VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
}

/// ggml makes one instance.
bool adopt(VkInstance instance) {
  std::lock_guard lock(state.mutex);
  if (!stock.instance && instance)
    if (Result<vulkan::Api> all = vulkan::Api::of(instance, state.find)) {
      state.stock = *all;
      state.getQueue2 = reinterpret_cast<PFN_vkGetDeviceQueue2>(
          state.find(instance, "vkGetDeviceQueue2"));
    }
  return instance && instance == stock.instance;
}

PFN_vkVoidFunction findReplaced(VkInstance instance, const char *name) {
#define MOE_REPLACE(function, ours)                                            \
  if (name == std::string_view(#function) && adopt(instance))                  \
  return reinterpret_cast<PFN_vkVoidFunction>(PFN_##function{ours})
  MOE_REPLACE(vkGetInstanceProcAddr, findReplaced);
  MOE_REPLACE(vkCreateDevice, createDevice);
  MOE_REPLACE(vkGetDeviceQueue, getQueue);
  MOE_REPLACE(vkGetDeviceQueue2, getQueue2);
  MOE_REPLACE(vkQueueSubmit, submit);
  MOE_REPLACE(vkGetBufferDeviceAddress, getAddress);
  MOE_REPLACE(vkCmdPushConstants, pushConstants);
  MOE_REPLACE(vkCmdDispatch, dispatch);
#undef MOE_REPLACE
  return state.find(instance, name);
}

} // namespace

Allocation takeAllocation() { return std::exchange(latestAllocation, {}); }

Result<moe_vulkan_device> describeDevice(void *device) {
  std::lock_guard lock(state.mutex);
  auto known = state.devices.find(device);
  if (known == state.devices.end())
    return makeError("the plug-in has not seen its addresses; on Vulkan it "
                     "needs `moec run` or LD_PRELOAD, and bufferDeviceAddress");
  return known->second;
}

AtMarkers::AtMarkers(std::function<void(void *)> record)
    : record(std::move(record)) {
  listener = this;
}

AtMarkers::~AtMarkers() {
  listener = nullptr;
  isAtMarker = false;
}

/// All other callers, Vulkan's own layers among them, get what they would get
/// without the plug-in.
extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                    const char *name) {
  const void *caller = __builtin_return_address(0);
  auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      findFunctionFor(caller, "vkGetInstanceProcAddr"));
  if (!find) {
    Result<PFN_vkGetInstanceProcAddr> loader = vulkan::Api::openLoader();
    return loader ? (*loader)(instance, name) : nullptr;
  }
  if (!isInLibraryOf(caller, "ggml_backend_vk_reg") ||
      isSwitchedOn("MOE_DISABLE"))
    return find(instance, name);
  [[maybe_unused]] static bool isSet = (state.find = find);
  return findReplaced(instance, name);
}

} // namespace moe::ggml::interposed
