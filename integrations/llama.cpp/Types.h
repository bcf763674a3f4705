#ifndef MOE_LLAMA_CPP_TYPES_H
#define MOE_LLAMA_CPP_TYPES_H

#include "Abi.h"

namespace moe::ggml {

/// Whether moec has a format of that name and size. Forks add types of their
/// own.
bool hasKnownType(const Tensor *experts);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_TYPES_H
