#ifndef MOE_LLAMA_CPP_PLAN_H
#define MOE_LLAMA_CPP_PLAN_H

#include "Nodes.h"
#include "Programs.h"
#include "Team.h"

#include <deque>
#include <span>

namespace moe::ggml {

/// How the work of one back end is run.
struct Engine {
  Backend *backend;
  decltype(Backend::compute) compute; ///< ggml's own.
  void *stream;                       ///< On a GPU.
  Team *team;                         ///< On the CPU.
};

/// The runtime's workspace, followed by copies of some of the inputs.
Result<uint64_t> getWorkspaceBytes(const Block &block, const Program &program);

/// One of ggml's graphs, with some blocks replaced by calls of the runtime.
class Plan {
public:
  Plan(const Engine &engine, const Graph &graph, size_t inputCount);

  /// Blocks come in order. After a failure the block stays with ggml.
  Status replace(const Block &block, const Program &program,
                 moe_context *context, std::span<const void *const> addresses,
                 std::byte *workspace);
  /// Ends the list of blocks, and makes the weights fit for what ggml runs.
  Status finish();

  /// Gives ggml's status, unless the runtime fails.
  Result<int> run();

private:
  struct Call {
    LayerHandle layer;
    moe_run_args args;
    std::vector<const std::byte *> inputs;
    std::vector<uint64_t> inputRowBytes;
    std::vector<const void *> partInputs;
    const Tensor *output;
    Team::Job job;
    Status status;

    Status run();
  };
  /// Nodes that ggml runs, and on a GPU the call that follows them.
  struct Segment {
    std::vector<Tensor *> nodes;
    Call *call = nullptr;
  };

  void keepUpTo(int end);

  Engine engine;
  Graph graph;
  Nodes ownNodes;
  int nextNode = 0;
  std::deque<Call> calls;
  std::vector<Segment> segments{1};
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_PLAN_H
