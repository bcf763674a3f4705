#ifndef MOE_LLAMA_CPP_PROGRAMS_H
#define MOE_LLAMA_CPP_PROGRAMS_H

#include "Pattern.h"
#include "moe/Runtime/Moert.h"

namespace moe::ggml {

/// A pattern's artifact for one device. It lives as long as the process.
struct Program {
  const Device *device;
  Pattern pattern;
  ArtifactHandle artifact;
  Status status;
};

/// Compiles a new pattern, or finds it in the cache. A failure is remembered.
Result<const Program *> getProgram(const Block &block, const Device *device,
                                   const moe_context_options &options);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_PROGRAMS_H
