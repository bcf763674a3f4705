// The functions of Vulkan that the driver calls.

#ifndef MOE_RUNTIME_VULKAN_API_H
#define MOE_RUNTIME_VULKAN_API_H

#include "moe/Support/Result.h"

#include <vector>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define MOE_VULKAN_FUNCTIONS(X)                                                \
  X(AllocateCommandBuffers)                                                    \
  X(AllocateMemory)                                                            \
  X(BeginCommandBuffer)                                                        \
  X(BindBufferMemory)                                                          \
  X(CmdBindPipeline)                                                           \
  X(CmdDispatch)                                                               \
  X(CmdPipelineBarrier)                                                        \
  X(CmdPushConstants)                                                          \
  X(CreateBuffer)                                                              \
  X(CreateCommandPool)                                                         \
  X(CreateComputePipelines)                                                    \
  X(CreateDevice)                                                              \
  X(CreateFence)                                                               \
  X(CreatePipelineLayout)                                                      \
  X(CreateShaderModule)                                                        \
  X(DestroyBuffer)                                                             \
  X(DestroyCommandPool)                                                        \
  X(DestroyDevice)                                                             \
  X(DestroyFence)                                                              \
  X(DestroyPipeline)                                                           \
  X(DestroyPipelineLayout)                                                     \
  X(DestroyShaderModule)                                                       \
  X(EndCommandBuffer)                                                          \
  X(EnumerateDeviceExtensionProperties)                                        \
  X(EnumeratePhysicalDevices)                                                  \
  X(FreeMemory)                                                                \
  X(GetBufferDeviceAddress)                                                    \
  X(GetBufferMemoryRequirements)                                               \
  X(GetDeviceQueue)                                                            \
  X(GetPhysicalDeviceFeatures2)                                                \
  X(GetPhysicalDeviceMemoryProperties)                                         \
  X(GetPhysicalDeviceProperties)                                               \
  X(GetPhysicalDeviceProperties2)                                              \
  X(GetPhysicalDeviceQueueFamilyProperties)                                    \
  X(MapMemory)                                                                 \
  X(QueueSubmit)                                                               \
  X(ResetFences)                                                               \
  X(WaitForFences)

namespace moe::vulkan {

// VK_KHR_cooperative_matrix is newer than Debian 12's header.
constexpr const char *cooperativeExtension = "VK_KHR_cooperative_matrix";

struct CooperativeFeatures {
  VkStructureType sType = VkStructureType(1000506000);
  void *pNext = nullptr;
  VkBool32 isSupported = VK_FALSE;
  VkBool32 isRobust = VK_FALSE;
};

struct CooperativeProduct {
  static constexpr uint32_t f16 = 0;
  static constexpr uint32_t f32 = 1;
  static constexpr uint32_t subgroupScope = 3;

  VkStructureType sType = VkStructureType(1000506001);
  void *pNext = nullptr;
  uint32_t rows = 0, columns = 0, depth = 0;
  uint32_t left = 0, right = 0, addend = 0, result = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};

/// Those of one instance.
struct Api {
  /// Makes the process's own instance once, or says why it cannot.
  static Result<const Api *> getOwn();
  static Result<PFN_vkGetInstanceProcAddr> openLoader();
  static Result<Api> of(VkInstance instance, PFN_vkGetInstanceProcAddr find);

  VkInstance instance = nullptr;
#define MOE_DECLARE(name) PFN_vk##name vk##name = nullptr;
  MOE_VULKAN_FUNCTIONS(MOE_DECLARE)
#undef MOE_DECLARE
  /// These two may be null.
  VkResult (*listCooperativeProducts)(VkPhysicalDevice, uint32_t *,
                                      CooperativeProduct *) = nullptr;
  PFN_vkGetMemoryHostPointerPropertiesEXT describeHostMemory = nullptr;
};

/// Calls a function that first counts and then lists.
template <typename Item, typename List, typename... Arguments>
std::vector<Item> enumerate(List list, Arguments... arguments) {
  uint32_t count = 0;
  list(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  list(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

/// Turns a failure into "cannot <action><subject>: <the reason>".
Status check(VkResult result, const char *action, const char *subject = "");

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_API_H
