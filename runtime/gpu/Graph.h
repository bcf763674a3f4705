// CUDA or HIP graphs as a caller of the runtime would use them, for the
// benchmark and the tests. libmoert itself does not contain this.

#ifndef MOE_RUNTIME_GPU_GRAPH_H
#define MOE_RUNTIME_GPU_GRAPH_H

#include "gpu/Card.h"

#include <functional>
#include <memory>

namespace moe::gpu {

class Graph {
public:
  using Enqueue = std::function<Status(void *stream)>;

  /// Fails if `enqueue` allocates, synchronises or copies synchronously.
  static Result<std::unique_ptr<Graph>> capture(moe_device kind, int ordinal,
                                                const Enqueue &enqueue);
  ~Graph();

  /// Waits for one replay, and returns its time on the device in microseconds.
  Result<double> replay();

private:
  explicit Graph(const Driver &driver) : driver(driver), card(driver) {}
  Status record(const Enqueue &enqueue);

  template <typename... Arguments>
  Status call(const char *action, Arguments... arguments) const {
    return driver.check(card.call(arguments...), action);
  }

  const Driver &driver;
  Card card;
  Stream *stream = nullptr;
  Event *start = nullptr;
  Event *end = nullptr;
  GraphDefinition *graph = nullptr;
  GraphInstance *instance = nullptr;
};

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_GRAPH_H
