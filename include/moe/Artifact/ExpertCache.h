// What the runtime and an artifact's kernels both know of a GPU's cache of
// experts. The rest of its state starts as zeros, and only the kernels read it,
// so a later compiler may change the policy.

#ifndef MOE_ARTIFACT_EXPERTCACHE_H
#define MOE_ARTIFACT_EXPERTCACHE_H

#include <cstdint>

namespace moe {

/// The start of a context's directory. An entry for each kept slot follows.
struct DirectoryHeader {
  /// The distance between slots.
  int64_t slotBytes = 0;
  /// The slots that keep their experts after a run. Any others follow them.
  int32_t keptSlots = 0;
  /// Counts the runs of all layers, and wraps.
  int32_t clock = 0;
  /// An expert counts once for each run in which some token has it.
  int64_t uses = 0;
  int64_t misses = 0;
  int64_t bytesMoved = 0;
};

/// The start of a layer's history.
struct HistoryHeader {
  /// Expert e has the key `firstKey + e`, which is positive and which no other
  /// expert of the context ever gets.
  int32_t firstKey = 0;
  /// The clock at the layer's latest run.
  int32_t lastRun = 0;
};

} // namespace moe

#endif // MOE_ARTIFACT_EXPERTCACHE_H
