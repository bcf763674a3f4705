// ggml allocates every value inside a block, and the fused kernels write none
// of them. That memory serves as their workspace, so --fit has counted it.

#ifndef MOE_LLAMA_CPP_SCRATCH_H
#define MOE_LLAMA_CPP_SCRATCH_H

#include "Block.h"

namespace moe::ggml {

/// The largest aligned piece of it that is clear of the inputs and the output.
std::span<std::byte> findScratch(const Block &block);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_SCRATCH_H
