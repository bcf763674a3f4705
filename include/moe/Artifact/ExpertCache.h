// What the runtime and an artifact's kernels both know of a GPU's cache of
// experts. The rest of its state starts as zeros, and only the kernels read it,
// so a later compiler may change the policy.

#ifndef MOE_ARTIFACT_EXPERTCACHE_H
#define MOE_ARTIFACT_EXPERTCACHE_H

#include <cstdint>
#include <span>
#include <vector>

namespace moe {

/// The start of a context's directory. An entry for each kept slot follows.
struct DirectoryHeader {
  /// The distance between slots.
  int64_t slotBytes = 0;
  /// From the first slot to the first spare one, which may lie in other memory.
  int64_t spareOffset = 0;
  /// The slots that keep their experts after a run.
  int32_t keptSlots = 0;
  /// Counts the runs of all layers, and wraps.
  int32_t clock = 0;
  /// An expert counts once for each run in which some token has it.
  int64_t uses = 0;
  int64_t misses = 0;
  int64_t bytesMoved = 0;
  /// The misses that the CPU has computed.
  int64_t computedOnCpu = 0;
  /// Counts up to `keptSlots`.
  int32_t filledSlots = 0;
  /// The seconds by which the CPU has lately worked longer than the link.
  float cpuLead = 0;
  /// The `firstKey` of the layer that ran last.
  int32_t previousKey = 0;
};

/// The start of a layer's history.
struct HistoryHeader {
  /// Expert e has the key `firstKey + e`, which is positive and which no other
  /// expert of the context ever gets.
  int32_t firstKey = 0;
  /// The clock at the layer's latest run.
  int32_t lastRun = 0;
  /// 1 if the CPU can compute the layer's experts.
  int32_t isShared = 0;
};

/// In seconds. All but the last are for each byte of an expert.
struct MissCosts {
  /// With zero, the link takes every miss.
  float link = 0;
  float cpuExpert = 0;
  float cpuRow = 0;
  float cpuRequest = 0;
};

/// The start of the mailbox. The host layer's inputs and then its output
/// follow, each with room for a chunk.
struct MailboxHeader {
  static constexpr int senders = 16;

  /// Where each port starts, and then where the mailbox ends.
  static std::vector<uint64_t> layOut(std::span<const uint64_t> portBytes) {
    std::vector<uint64_t> offsets = {sizeof(MailboxHeader)};
    for (uint64_t bytes : portBytes)
      offsets.push_back(offsets.back() + (bytes + 63) / 64 * 64);
    return offsets;
  }

  /// Each block of the GPU sets its own once it has sent its rows. The CPU
  /// clears them once it has answered, the first one last.
  alignas(64) int32_t rows[senders] = {};
  int32_t firstKey = 0;
  int32_t experts = 0;
  alignas(64) MissCosts costs;
};

} // namespace moe

#endif // MOE_ARTIFACT_EXPERTCACHE_H
