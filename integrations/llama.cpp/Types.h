// The types of experts that are worth taking from ggml. Most others would grow
// by a tenth or more on a GPU, or have no fast kernel on the CPU.

#ifndef MOE_LLAMA_CPP_TYPES_H
#define MOE_LLAMA_CPP_TYPES_H

#include "Abi.h"

namespace moe::ggml {

bool hasUsefulType(const Tensor *experts);

/// What to set aside on a GPU to repack `experts` in place. ggml asks before
/// any artifact exists; if it turns out too little, the layer is not taken.
uint64_t estimatePackedBytes(const Tensor *experts);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_TYPES_H
