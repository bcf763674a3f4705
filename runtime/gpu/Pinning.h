// Lets a GPU's kernels read a tensor in host memory.

#ifndef MOE_RUNTIME_GPU_PINNING_H
#define MOE_RUNTIME_GPU_PINNING_H

#include "gpu/Card.h"
#include "moe/Model/TensorData.h"

#include <memory>

namespace moe::gpu {

/// Gives the tensor's address on the card. The
/// driver pins the bytes where they are if it can, and else they are copied.
Result<std::shared_ptr<const void>> pin(const Driver &driver, const Card &card,
                                        const TensorData &data);

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_PINNING_H
