#ifndef MOE_LLAMA_CPP_RUNNER_H
#define MOE_LLAMA_CPP_RUNNER_H

#include "Plan.h"
#include "Report.h"

namespace moe::ggml {

/// Stands in front of one of ggml's back ends, which serves one llama context.
class Runner {
public:
  /// `stream` is null for the CPU.
  Runner(Backend *backend, int gpu, void *stream);
  Runner(const Runner &) = delete;
  Runner &operator=(const Runner &) = delete;
  ~Runner();

  /// ggml calls this before it allocates a graph, and first with the largest:
  /// the time to compile, and to reserve the workspace.
  void optimize(Graph &graph, Lifetimes *lifetimes);
  int compute(Graph &graph);

  /// The back end's functions as they were.
  const Backend stock;

private:
  Result<const Program *> prepare(const Block &block, bool isAllocated);
  Status reserve(uint64_t bytes);
  Status take(const Block &block, const Program &program, Plan &plan);
  Result<std::unique_ptr<Plan>> makePlan(const Graph &graph);
  Result<int> run(const Graph &graph);
  void runOnTeam(std::function<void()> lead);

  Team team;
  Engine engine;
  moe_context_options options;
  Report report;
  std::map<const Program *, ContextHandle> contexts;
  Memory workspace;
  /// By the graph's id, for the weights as they were at `epoch`.
  std::map<uint64_t, std::unique_ptr<Plan>> plans;
  uint64_t epoch = 0;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_RUNNER_H
