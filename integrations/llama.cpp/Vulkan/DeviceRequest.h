#ifndef MOE_LLAMA_CPP_VULKAN_DEVICEREQUEST_H
#define MOE_LLAMA_CPP_VULKAN_DEVICEREQUEST_H

#include "vulkan/Adapter.h"

namespace moe::ggml {

/// ggml's request for a device, with what moec's kernels need added. ggml asks
/// for all of Vulkan 1.2 that there is, and for later features only if it uses
/// them.
class DeviceRequest {
public:
  DeviceRequest(const vulkan::Adapter &adapter,
                const VkDeviceCreateInfo &given);
  DeviceRequest(const DeviceRequest &) = delete;

  VkDeviceCreateInfo info;
  /// Why moec cannot run on the device.
  Status status;
  /// They stay off if ggml, or its user, has found that better.
  bool hasCooperativeMatrices = false;

private:
  template <typename Part>
  void readOrAdd(Part &part);

  VkPhysicalDeviceShaderIntegerDotProductFeatures dots{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
      nullptr, VK_TRUE};
  VkPhysicalDeviceSubgroupSizeControlFeatures subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, nullptr,
      VK_TRUE, VK_TRUE};
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_VULKAN_DEVICEREQUEST_H
