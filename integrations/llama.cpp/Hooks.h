#ifndef MOE_LLAMA_CPP_HOOKS_H
#define MOE_LLAMA_CPP_HOOKS_H

namespace moe::ggml {

/// Replaces some functions of each device that ggml has and that is not hooked
/// yet. It must precede the loading of a model.
void hookDevices();

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_HOOKS_H
