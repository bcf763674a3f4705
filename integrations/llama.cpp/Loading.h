// Follows llama.cpp's loader. It chooses each weight's memory as it does
// without the plug-in, so that --fit decides alike and a layer that is left
// runs alike.

#ifndef MOE_LLAMA_CPP_LOADING_H
#define MOE_LLAMA_CPP_LOADING_H

#include "Abi.h"

namespace moe::ggml {

/// For the CPU or a GPU, once.
void hookLoading(Device *device);

/// To be called whenever any device is asked whether it supports an op.
void noteSupportQuery();

/// Allocates in a hooked device's usual memory, with no hook in the way.
Buffer *allocateAsStock(Device *device, size_t bytes);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_LOADING_H
