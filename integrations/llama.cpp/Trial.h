// Nobody has measured most devices, but ggml is at hand on all of them. So each
// program first runs beside ggml, and the cache keeps the verdict.

#ifndef MOE_LLAMA_CPP_TRIAL_H
#define MOE_LLAMA_CPP_TRIAL_H

#include "Programs.h"

namespace moe::ggml {

/// Says why the program is not to be used, or nothing if it has to be tried.
std::optional<Status> recallVerdict(const Block &block, const Program &program);
/// May leave the block's weights in any form.
Status tryProgram(const Block &block, const Program &program);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_TRIAL_H
