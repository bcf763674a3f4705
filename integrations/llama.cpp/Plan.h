#ifndef MOE_LLAMA_CPP_PLAN_H
#define MOE_LLAMA_CPP_PLAN_H

#include "Nodes.h"
#include "Offloader.h"
#include "Streaming.h"
#include "Team.h"
#include "Vulkan/VulkanGpu.h"

#include <deque>
#include <span>

namespace moe::ggml {

/// How the work of one back end is run.
struct Engine {
  Backend *backend;
  const Backend &stock; ///< Its functions as they were.
  void *stream;         ///< On CUDA and ROCm.
  const VulkanGpu *vulkan;
  Team *team;            ///< On the CPU.
  const Memory &staging; ///< Enough for each `StreamedProduct`.
};

/// The runtime's workspace, followed by copies of some of the inputs.
Result<uint64_t> getWorkspaceBytes(const Block &block, const Program &program);

/// One of ggml's graphs, with some blocks replaced by calls of the runtime.
class Plan {
public:
  Plan(const Engine &engine, const Graph &graph, size_t inputCount);

  /// Blocks come in order. After a failure the block stays with ggml.
  Status replace(const Block &block, const Program &program,
                 std::shared_ptr<BoundLayer> layer, uint32_t longestRun,
                 std::byte *workspace);
  /// Ends the list of blocks, and makes the weights fit for what ggml runs.
  Status finish();

  uint64_t getStagingBytes() const { return stagingBytes; }

  /// Gives ggml's status, unless the runtime fails.
  Result<int> run();

private:
  struct Call {
    std::shared_ptr<BoundLayer> layer;
    uint32_t longestRun;
    moe_run_args args;
    std::vector<const std::byte *> inputs;
    std::vector<uint64_t> inputRowBytes;
    std::vector<const void *> partInputs;
    std::byte *output;
    uint64_t outputRowBytes;
    Team::Job job;
    Status status;

    Status run();
  };
  /// Nodes that ggml runs, and on a stream the call or product that follows
  /// them.
  struct Segment {
    std::vector<Tensor *> nodes;
    Call *call = nullptr;
    std::optional<StreamedProduct> product;
  };

  void keepUpTo(int end);
  Result<int> runSegments();
  int compute(std::span<Tensor *> nodes, uint64_t id);

  Engine engine;
  Graph graph;
  Nodes ownNodes;
  int nextNode = 0;
  uint64_t stagingBytes = 0;
  std::deque<Call> calls;
  std::vector<Segment> segments{1};
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_PLAN_H
