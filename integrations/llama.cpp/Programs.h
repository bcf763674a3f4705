#ifndef MOE_LLAMA_CPP_PROGRAMS_H
#define MOE_LLAMA_CPP_PROGRAMS_H

#include "Cache.h"

namespace moe::ggml {

/// A pattern's artifact for one device, or why there is none.
struct Program {
  Device *device;
  Pattern pattern;
  /// It reads the experts as ggml loaded them.
  bool offloads = false;
  CacheEntry entry;
  Status status;
  /// See Trial.h.
  mutable std::optional<Status> verdict;
};

/// Compiles a new pattern, or finds it in the cache. A program is shared for as
/// long as anyone holds it, even one that has failed.
Result<std::shared_ptr<const Program>>
getProgram(const Block &block, Device *device, bool offloads,
           const moe_context_options &options);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_PROGRAMS_H
