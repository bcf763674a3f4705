// Stands in for Vulkan's loader, and passes all on to MOE_FAKE_VULKAN_LOADER.
// It changes what these variables ask for, each after MOE_FAKE_VULKAN_:
//   VERSION=2       the minor version
//   LACKS_INT64=1
//   DOTS=1          integer dot products are fast
//   SHARED=BYTES    of a block
//   GRID=BLOCKS     in one dimension
//   BUFFER=BYTES    the largest allocation
//   MEMORY=BYTES    all allocations together
//   SHAPE=MMNNKK    the one cooperative product, as 161616
//   LOST_AFTER=N    submissions
//   REFUSES_PAGES=1 importing host memory fails
//   SPOILS=1        and then all allocations do
//   STATISTICS=1    prints what the driver says of each kernel

#include "vulkan/Api.h"

#include <algorithm>
#include <dlfcn.h>
#include <iostream>
#include <map>

using namespace moe::vulkan;

namespace {

/// Zero if it is not set.
uint64_t setting(const std::string &name) {
  const char *value = std::getenv(("MOE_FAKE_VULKAN_" + name).c_str());
  return value ? std::strtoull(value, nullptr, 10) : 0;
}

template <typename Number>
void overrideWith(const char *name, Number &number) {
  if (uint64_t value = setting(name))
    number = value;
}

VkInstance latestInstance = nullptr;

PFN_vkVoidFunction findReal(VkInstance instance, const char *name) {
  static auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(std::getenv("MOE_FAKE_VULKAN_LOADER"), RTLD_NOW),
            "vkGetInstanceProcAddr"));
  return find(instance, name);
}

#define REAL(name) reinterpret_cast<PFN_##name>(findReal(latestInstance, #name))

void getProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *all) {
  REAL(vkGetPhysicalDeviceProperties)(device, all);
  if (uint64_t minor = setting("VERSION"))
    all->apiVersion = VK_MAKE_API_VERSION(0, 1, minor, 0);
  overrideWith("SHARED", all->limits.maxComputeSharedMemorySize);
  overrideWith("GRID", all->limits.maxComputeWorkGroupCount[0]);
}

void getProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
  REAL(vkGetPhysicalDeviceProperties2)(device, all);
  for (auto *part = static_cast<VkBaseOutStructure *>(all->pNext); part;
       part = part->pNext) {
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
      overrideWith("BUFFER",
                   reinterpret_cast<VkPhysicalDeviceVulkan11Properties *>(part)
                       ->maxMemoryAllocationSize);
    if (part->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)
      overrideWith("DOTS",
                   reinterpret_cast<VkPhysicalDeviceVulkan13Properties *>(part)
                       ->integerDotProduct4x8BitPackedSignedAccelerated);
  }
}

void getFeatures(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *all) {
  REAL(vkGetPhysicalDeviceFeatures2)(device, all);
  all->features.shaderInt64 &= !setting("LACKS_INT64");
}

VkResult listProducts(VkPhysicalDevice, uint32_t *count,
                      CooperativeProduct *product) {
  *count = 1;
  uint32_t shape = setting("SHAPE");
  if (product)
    *product = {.rows = shape / 10000,
                .columns = shape / 100 % 100,
                .depth = shape % 100,
                .addend = CooperativeProduct::f32,
                .result = CooperativeProduct::f32,
                .scope = CooperativeProduct::subgroupScope};
  return VK_SUCCESS;
}

std::map<VkDeviceMemory, uint64_t> allocations;
bool isSpoiled = false;

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo *info,
                  const VkAllocationCallbacks *, VkDeviceMemory *memory) {
  uint64_t total = info->allocationSize;
  for (auto [other, bytes] : allocations)
    total += bytes;
  if (isSpoiled || (setting("MEMORY") && total > setting("MEMORY")))
    return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  VkResult result = REAL(vkAllocateMemory)(device, info, nullptr, memory);
  allocations[*memory] = info->allocationSize;
  return result;
}

void release(VkDevice device, VkDeviceMemory memory,
             const VkAllocationCallbacks *) {
  allocations.erase(memory);
  REAL(vkFreeMemory)(device, memory, nullptr);
}

VkResult refusePages() {
  isSpoiled = setting("SPOILS");
  return VK_ERROR_INVALID_EXTERNAL_HANDLE;
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo *info,
                VkFence fence) {
  static uint64_t submissions = 0;
  return ++submissions > setting("LOST_AFTER")
             ? VK_ERROR_DEVICE_LOST
             : REAL(vkQueueSubmit)(queue, count, info, fence);
}

VkResult createDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo *given,
                      const VkAllocationCallbacks *, VkDevice *device) {
  std::vector<const char *> extensions(given->ppEnabledExtensionNames,
                                       given->ppEnabledExtensionNames +
                                           given->enabledExtensionCount);
  extensions.push_back(VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME);
  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR feature{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR,
      const_cast<void *>(given->pNext), VK_TRUE};
  VkDeviceCreateInfo info = *given;
  info.pNext = &feature;
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
  return REAL(vkCreateDevice)(adapter, &info, nullptr, device);
}

VkResult createPipeline(VkDevice device, VkPipelineCache cache, uint32_t,
                        const VkComputePipelineCreateInfo *given,
                        const VkAllocationCallbacks *, VkPipeline *pipeline) {
  VkComputePipelineCreateInfo info = *given;
  info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
  if (VkResult result = REAL(vkCreateComputePipelines)(device, cache, 1, &info,
                                                       nullptr, pipeline))
    return result;
  VkPipelineExecutableInfoKHR executable{
      VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, nullptr, *pipeline, 0};
  for (const auto &figure : enumerate<VkPipelineExecutableStatisticKHR>(
           REAL(vkGetPipelineExecutableStatisticsKHR), device, &executable))
    if (figure.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
      std::cout << info.stage.pName << '\t' << figure.name << '\t'
                << figure.value.u64 << '\n';
  std::cout.flush();
  return VK_SUCCESS;
}

struct Replacement {
  std::string_view name;
  void *function;
  /// Unless null, the setting that asks for it.
  const char *condition;

  template <typename Function>
  Replacement(const char *name, Function *function,
              const char *condition = nullptr)
      : name(name), function(reinterpret_cast<void *>(function)),
        condition(condition) {}
};

} // namespace

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                    const char *name) {
  latestInstance = instance;
  for (const Replacement &each : std::initializer_list<Replacement>{
           {"vkGetPhysicalDeviceProperties", getProperties},
           {"vkGetPhysicalDeviceProperties2", getProperties2},
           {"vkGetPhysicalDeviceFeatures2", getFeatures},
           {"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR", listProducts,
            "SHAPE"},
           {"vkAllocateMemory", allocate},
           {"vkFreeMemory", release},
           {"vkGetMemoryHostPointerPropertiesEXT", refusePages,
            "REFUSES_PAGES"},
           {"vkQueueSubmit", submit, "LOST_AFTER"},
           {"vkCreateDevice", createDevice, "STATISTICS"},
           {"vkCreateComputePipelines", createPipeline, "STATISTICS"}})
    if (each.name == name && (!each.condition || setting(each.condition)))
      return reinterpret_cast<PFN_vkVoidFunction>(each.function);
  return findReal(instance, name);
}
