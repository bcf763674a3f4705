// CUDA graphs as a caller of the runtime would use them, for the benchmark and
// the tests. libmoert itself does not contain this.

#ifndef MOE_RUNTIME_CUDA_GRAPH_H
#define MOE_RUNTIME_CUDA_GRAPH_H

#include "cuda/PrimaryContext.h"

#include <functional>
#include <memory>

namespace moe::cuda {

class Graph {
public:
  using Enqueue = std::function<Status(void *stream)>;

  /// Fails if `enqueue` allocates, synchronises or copies synchronously.
  static Result<std::unique_ptr<Graph>> capture(int ordinal,
                                                const Enqueue &enqueue);
  ~Graph();

  /// Waits for one replay, and returns its time on the device in microseconds.
  Result<double> replay();

private:
  explicit Graph(const Api &api) : api(api), context(api) {}
  Status record(const Enqueue &enqueue);

  template <typename... Arguments>
  Status call(const char *action, Arguments... arguments) const {
    return api.check(context.call(arguments...), action);
  }

  const Api &api;
  PrimaryContext context;
  CUstream_st *stream = nullptr;
  CUevent_st *start = nullptr;
  CUevent_st *end = nullptr;
  CUgraph_st *graph = nullptr;
  CUgraphExec_st *instance = nullptr;
};

} // namespace moe::cuda

#endif // MOE_RUNTIME_CUDA_GRAPH_H
