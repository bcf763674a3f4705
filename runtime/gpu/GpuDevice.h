#ifndef MOE_RUNTIME_GPU_GPUDEVICE_H
#define MOE_RUNTIME_GPU_GPUDEVICE_H

#include "core/Device.h"
#include "moe/moert.h"

namespace moe::gpu {

/// Loads `executable`, which the caller has found to suit the GPU.
Result<std::unique_ptr<runtime::Device>>
openDevice(const schema::Executable &executable, moe_device kind, int ordinal);

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_GPUDEVICE_H
