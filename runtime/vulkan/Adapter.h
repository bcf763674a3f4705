// A physical device, and which targets it can run.

#ifndef MOE_RUNTIME_VULKAN_ADAPTER_H
#define MOE_RUNTIME_VULKAN_ADAPTER_H

#include "moe/Target/Target.h"
#include "moe/moert.h"
#include "vulkan/Api.h"

#include <vector>

namespace moe::vulkan {

/// A chain of them, which starts at `v10`.
struct Features {
  explicit Features(bool withCooperative);
  Features(const Features &) = delete;

  VkPhysicalDeviceFeatures2 v10{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  CooperativeFeatures cooperative;

  /// Those that every target needs, with their names.
  std::vector<std::pair<VkBool32 *, const char *>> listNeeded();
};

class Adapter {
public:
  Adapter(const Api &api, VkPhysicalDevice handle);
  /// Cards come first, then integrated GPUs, and last what runs on the CPU.
  static Result<Adapter> find(int ordinal);
  static Result<Adapter> of(const moe_vulkan_device &given);

  Status checkRuns(const Target &target) const;
  Result<const Target *> findBestTarget() const;
  bool hasExtension(std::string_view name) const;
  bool isCard() const {
    return v10.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  }
  bool isCpu() const { return v10.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  /// The size to require for the target's kernels, or zero if any will do.
  uint32_t chooseSubgroupSize(const Target &target) const;

  Api api;
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties v10{};
  VkPhysicalDeviceVulkan11Properties v11{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization)
  VkPhysicalDeviceVulkan12Properties v12{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceMemoryProperties memory{};
  /// Of host memory that is imported; zero if none can be.
  uint64_t importAlignment = 0;
  /// Those of f16 into f32.
  std::vector<Target::Shape> cooperativeShapes;

private:
  void readProperties();
  void readFeatures();
  /// Empty if nothing is missing.
  std::string findLack(const Target &target) const;

  std::vector<VkExtensionProperties> extensions;
  const char *missingFeature = nullptr;
};

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_ADAPTER_H
