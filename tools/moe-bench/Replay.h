// Replays a routing trace from an empty cache.

#ifndef MOE_TOOLS_BENCH_REPLAY_H
#define MOE_TOOLS_BENCH_REPLAY_H

#include "core/Context.h"

#include <nlohmann/json.hpp>

namespace moe::bench {

/// With no `modelPath` the weights are random.
Result<nlohmann::ordered_json>
replayTrace(const std::shared_ptr<const Artifact> &artifact,
            moe_context_options options, const std::string &tracePath,
            const std::string &modelPath);

inline double findHitRate(const moe_expert_cache_info &counts) {
  return counts.uses ? double(counts.hits) / counts.uses : 0;
}

void printReplay(const nlohmann::ordered_json &report);

} // namespace moe::bench

#endif // MOE_TOOLS_BENCH_REPLAY_H
