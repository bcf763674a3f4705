#ifndef MOE_RUNTIME_GPU_GPULINK_H
#define MOE_RUNTIME_GPU_GPULINK_H

#include "core/Link.h"
#include "gpu/Driver.h"

namespace moe::gpu {

Result<std::unique_ptr<runtime::Link>> openLink(const Driver &driver,
                                                int ordinal);

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_GPULINK_H
