#ifndef MOE_LLAMA_CPP_RUNNER_H
#define MOE_LLAMA_CPP_RUNNER_H

#include "Memory.h"
#include "Plan.h"
#include "Report.h"

namespace moe::ggml {

/// Stands in front of one of ggml's back ends, which serves one llama context.
class Runner {
public:
  /// What the runtime needs to reach the back end's device.
  struct Access {
    moe_device kind = MOE_CPU;
    int gpu = 0;
    void *stream = nullptr;
    const VulkanGpu *vulkan = nullptr;
  };

  Runner(Backend *backend, const Access &access);
  Runner(const Runner &) = delete;
  Runner &operator=(const Runner &) = delete;
  ~Runner();

  /// ggml calls this before it allocates a graph, and first while llama.cpp
  /// creates its context: the time to compile and to repack.
  void optimize(Graph &graph, Lifetimes *lifetimes);
  int compute(Graph &graph);

  /// In a trial it runs all blocks one way, fails if it cannot, and is silent.
  enum class Role : uint8_t { Serving, TryingMoec, TryingGgml };
  void setRole(Role wanted);

  /// The back end's functions as they were.
  const Backend stock;

private:
  /// A block that is taken.
  struct Taken {
    std::shared_ptr<const Program> program;
    std::vector<Tensor *> weights;
  };

  Result<std::shared_ptr<const Program>> prepare(const Block &block);
  Result<moe_context *>
  getContext(const std::shared_ptr<const Program> &program);
  Result<std::shared_ptr<BoundLayer>>
  bind(const Block &block, const std::shared_ptr<const Program> &program);
  Result<std::shared_ptr<BoundLayer>>
  bindOnceTried(const Block &block,
                const std::shared_ptr<const Program> &program);
  void leave(const Block &block, const Graph &graph, const Error &reason);
  bool settle(const Block &block, const Graph &graph);
  Status reserve(const Block &block, const Program &program);
  Status take(const Block &block, const std::shared_ptr<const Program> &program,
              Plan &plan);
  Result<std::unique_ptr<Plan>> makePlan(const Graph &graph);
  Result<int> run(const Graph &graph);

  Role role = Role::Serving;
  Team team;
  Memory staging;
  Engine engine;
  moe_context_options options;
  Report report;
  std::map<std::shared_ptr<const Program>, ContextHandle> contexts;
  /// Null for the CPU and Vulkan.
  std::shared_ptr<Offloader> offloader;
  /// These three are by their experts.
  std::map<const Tensor *, std::shared_ptr<BoundLayer>> hostLayers;
  std::map<const Tensor *, Taken> taken;
  /// Why a block was left to ggml-vulkan, which has then changed its order. It
  /// would look like a new kind.
  std::map<const Tensor *, Error> reordered;
  /// Those that the running graph, a warm-up, has given back to ggml.
  std::vector<Taken> interrupted;
  /// For blocks whose scratch memory is too small.
  Memory workspace;
  /// By the graph's id, for the weights as they were at `epoch`.
  std::map<uint64_t, std::unique_ptr<Plan>> plans;
  uint64_t epoch = 0;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_RUNNER_H
