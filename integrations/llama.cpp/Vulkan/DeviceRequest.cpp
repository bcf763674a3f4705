#include "DeviceRequest.h"

#include <algorithm>

namespace moe::ggml {

/// Copies the chain's struct of the same type, if it has one.
template <typename Part>
static bool read(const VkDeviceCreateInfo &info, Part &part) {
  for (const auto *link = static_cast<const VkBaseInStructure *>(info.pNext);
       link; link = link->pNext)
    if (link->sType == part.sType) {
      part = *reinterpret_cast<const Part *>(link);
      return true;
    }
  return false;
}

template <typename Part>
void DeviceRequest::readOrAdd(Part &part) {
  if (!read(info, part))
    part.pNext = const_cast<void *>(std::exchange(info.pNext, &part));
}

DeviceRequest::DeviceRequest(const vulkan::Adapter &adapter,
                             const VkDeviceCreateInfo &given)
    : info(given) {
  if (Result<const Target *> target = adapter.findBestTarget(); !target) {
    status = target.error();
    return;
  }
  vulkan::Features asked(/*withCooperative=*/false);
  read(info, asked.v10);
  read(info, asked.v11);
  read(info, asked.v12);
  if (!read(info, asked.v13)) {
    readOrAdd(dots);
    readOrAdd(subgroups);
    asked.v13.shaderIntegerDotProduct = dots.shaderIntegerDotProduct;
    asked.v13.subgroupSizeControl = subgroups.subgroupSizeControl;
    asked.v13.computeFullSubgroups = subgroups.computeFullSubgroups;
  }
  for (auto [isEnabled, name] : asked.listNeeded())
    if (!*isEnabled)
      status = makeError("ggml does not enable ", name);
  hasCooperativeMatrices =
      read(info, asked.cooperative) && asked.cooperative.isSupported &&
      asked.v12.shaderFloat16 &&
      std::ranges::count(
          std::span(info.ppEnabledExtensionNames, info.enabledExtensionCount),
          std::string_view(vulkan::cooperativeExtension));
}

} // namespace moe::ggml
