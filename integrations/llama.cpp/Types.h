#ifndef MOE_LLAMA_CPP_TYPES_H
#define MOE_LLAMA_CPP_TYPES_H

#include "Abi.h"

namespace moe::ggml {

/// Whether experts of this type are worth taking from ggml. Most others would
/// grow by a tenth or more on a GPU, or have no integer kernel on the CPU.
bool hasUsefulType(const Tensor *experts);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_TYPES_H
