// A weight is either as ggml loaded it or repacked for one program. Repacked
// experts take the place of the loaded ones, and are read again from the
// model's file if ggml needs them. All contexts of a model share this state.

#ifndef MOE_LLAMA_CPP_WEIGHTS_H
#define MOE_LLAMA_CPP_WEIGHTS_H

#include "Programs.h"

#include <span>

namespace moe::ggml::weights {

/// A GPU reads these experts in host memory, so repacking would double them.
void markStreamed(const Tensor *experts);
/// Whether a GPU's block has its experts in host memory.
bool areOnHost(std::span<Tensor *const> tensors);

/// Says why moec cannot take these weights, as far as is known so far.
Status check(std::span<Tensor *const> tensors, Device *device);
/// Whether nothing is known against taking these experts.
bool mayTake(const Tensor *experts);
/// Why weights that pass `check` must be read as ggml loaded them, or nothing.
std::string findReasonNotToPack(std::span<Tensor *const> tensors);

/// The address of each of the program's weights, repacked now if need be.
/// `tensors` are a block's weights.
Result<std::vector<const void *>>
pack(std::span<Tensor *const> tensors,
     const std::shared_ptr<const Program> &program, moe_context *context);

/// Gives ggml back the weights that `nodes` read.
Status restore(std::span<Tensor *const> nodes);
/// Those so far were no sign that ggml keeps needing the weights.
void forgetRestorations(std::span<Tensor *const> tensors);

/// Gives ggml back the cache of experts and those that have grown, until the
/// GPU can spare `bytes`.
void makeRoom(Device *gpu, uint64_t bytes);

} // namespace moe::ggml::weights

#endif // MOE_LLAMA_CPP_WEIGHTS_H
