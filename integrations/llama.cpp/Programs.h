#ifndef MOE_LLAMA_CPP_PROGRAMS_H
#define MOE_LLAMA_CPP_PROGRAMS_H

#include "Pattern.h"
#include "moe/Runtime/Moert.h"

namespace moe::ggml {

/// A pattern's artifact for one device, or why there is none.
struct Program {
  Device *device;
  Pattern pattern;
  /// It reads the experts as ggml loaded them.
  bool offloads = false;
  ArtifactHandle artifact;
  Status status;
};

/// Compiles a new pattern, or finds it in the cache. A program is shared for as
/// long as anyone holds it, even one that has failed.
Result<std::shared_ptr<const Program>>
getProgram(const Block &block, Device *device, bool offloads,
           const moe_context_options &options);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_PROGRAMS_H
