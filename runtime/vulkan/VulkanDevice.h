#ifndef MOE_RUNTIME_VULKAN_VULKANDEVICE_H
#define MOE_RUNTIME_VULKAN_VULKANDEVICE_H

#include "core/Device.h"
#include "moe/moert.h"

namespace moe::vulkan {

/// Loads `executable`, or says what the device lacks for it.
Result<std::unique_ptr<runtime::Device>>
openDevice(const schema::Executable &executable,
           const moe_context_options &options);

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_VULKANDEVICE_H
