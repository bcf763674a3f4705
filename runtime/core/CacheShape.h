// The size of a GPU's cache of experts.

#ifndef MOE_RUNTIME_CORE_CACHESHAPE_H
#define MOE_RUNTIME_CORE_CACHESHAPE_H

#include "moe/Artifact/Artifact.h"
#include "moe/moert.h"

namespace moe::runtime {

bool offloads(const schema::Executable &executable);
Status checkCacheOptions(const moe_context_options &options,
                         const schema::Artifact &artifact);
/// The slots that a run needs.
uint64_t countSlots(const schema::Program &program, uint32_t tokens);

/// The cache of some executables, as these options size it. For the CPU, which
/// has none, it is one of experts as the file holds them.
struct CacheShape {
  CacheShape() = default;
  CacheShape(std::span<const schema::Executable *const> executables,
             const moe_context_options &options, uint32_t maxTokens);
  bool operator==(const CacheShape &) const = default;

  /// The largest expert's.
  uint64_t slotBytes = 0;
  uint64_t entryBytes = 0;
  uint64_t forecastBytes = 0;
  uint64_t keptSlots = 0;
  /// No fewer than one run needs.
  uint64_t allSlots = 0;
  /// The most tokens for which they are enough.
  uint32_t longestRun = 0;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_CACHESHAPE_H
