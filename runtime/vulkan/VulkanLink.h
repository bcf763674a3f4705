#ifndef MOE_RUNTIME_VULKAN_VULKANLINK_H
#define MOE_RUNTIME_VULKAN_VULKANLINK_H

#include "core/Link.h"
#include "vulkan/Gpu.h"

namespace moe::vulkan {

std::unique_ptr<runtime::Link> openLink(std::shared_ptr<Gpu> gpu);

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_VULKANLINK_H
