#ifndef MOE_LLAMA_CPP_TEAM_H
#define MOE_LLAMA_CPP_TEAM_H

#include "Abi.h"
#include "moe/moert.h"

#include <atomic>
#include <functional>

namespace moe::ggml {

/// Lends ggml's CPU threads to the runtime, for the length of one custom node.
/// A second pool would compete with them while they spin.
class Team {
public:
  struct Job {
    std::function<void()> lead;
    /// Says whether more work may be waiting.
    std::function<bool()> help;
    /// Over all runs: how many threads have come, and how many may go.
    std::atomic<uint64_t> arrivals = 0;
    std::atomic<uint64_t> released = 0;
  };

  /// A `CustomOp` on a `Job`: one thread leads, and the others help meanwhile.
  static void work(Tensor *node, int thread, int threads, void *job);
  /// A `moe_parallel_for` on a `Team`.
  static void parallelFor(void *team, int32_t count, moe_task task, void *data);
  bool takeTask();

private:
  moe_task task = nullptr;
  void *taskData = nullptr;
  int32_t taskCount = 0;
  alignas(64) std::atomic<int32_t> untaken = 0;
  alignas(64) std::atomic<int32_t> unfinished = 0;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_TEAM_H
