// A weight is either as ggml loaded it or repacked for one program. Repacked
// experts take the place of the loaded ones, and are read again from the
// model's file if ggml needs them. All contexts of a model share this state.

#ifndef MOE_LLAMA_CPP_WEIGHTS_H
#define MOE_LLAMA_CPP_WEIGHTS_H

#include "Programs.h"

#include <shared_mutex>
#include <span>

namespace moe::ggml::weights {

/// No weight changes its form while this lives.
struct Use {
  Use();
  std::shared_lock<std::shared_mutex> lock;
};

/// Grows whenever a weight changes its form.
uint64_t getEpoch();

/// A change waits for the work that these back ends have queued.
void addReader(Backend *backend);
void removeReader(Backend *backend);

/// A GPU copies these experts from the host for long batches.
void markStreamed(const Tensor *experts);

/// Says why the block's weights cannot be repacked, as far as is known so far.
Status check(const Block &block, Device *device);

/// Whether `pack` has been there, so that it will likely be quick.
bool isPacked(const Block &block);

/// The address of each of the program's weights, repacked now if need be.
Result<std::vector<const void *>> pack(const Block &block,
                                       const Program &program, Device *device,
                                       moe_context *context);

/// Gives ggml back the weights that `nodes` read.
Status restore(std::span<Tensor *const> nodes);

} // namespace moe::ggml::weights

#endif // MOE_LLAMA_CPP_WEIGHTS_H
