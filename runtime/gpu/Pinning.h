// Lets a GPU's kernels read a tensor in host memory.

#ifndef MOE_RUNTIME_GPU_PINNING_H
#define MOE_RUNTIME_GPU_PINNING_H

#include "core/Link.h"
#include "gpu/Card.h"

namespace moe::gpu {

/// See `Link`.
Result<runtime::Mapped> pinInPlace(const Driver &driver, const Card &card,
                                   const TensorData &data);
Result<runtime::Mapped> allocatePinned(const Driver &driver, const Card &card,
                                       uint64_t bytes);

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_PINNING_H
