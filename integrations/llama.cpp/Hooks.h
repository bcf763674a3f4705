#ifndef MOE_LLAMA_CPP_HOOKS_H
#define MOE_LLAMA_CPP_HOOKS_H

#include "Abi.h"

namespace moe::ggml {

class Runner;

/// Replaces some functions of each device that ggml has and that is not hooked
/// yet. It must precede the loading of a model.
void hookDevices();
/// Null if the back end is not hooked.
Runner *findRunner(Backend *backend);
/// The back end's functions as they were.
const Backend &getStock(Backend *backend);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_HOOKS_H
