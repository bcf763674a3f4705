#ifndef MOE_TOOLS_BENCH_WORKLOAD_H
#define MOE_TOOLS_BENCH_WORKLOAD_H

#include "Inputs.h"
#include "LayerCopies.h"

namespace moe::bench {

/// A sequence of layer calls at one token count, each on inputs of its own.
class Workload {
public:
  Workload(const LayerCopies &copies, uint32_t tokens)
      : copies(copies), tokens(tokens) {}

  Status prepare(Routing routing);

  /// The median microseconds of a call that stops after `launches`. On a GPU
  /// that is device time, in replays of a graph of the whole sequence.
  Result<double> time(uint32_t launches);

  /// The first output of the sequence's last call. Unwritten parts are NaN.
  Result<std::vector<float>> computeResult();

private:
  Result<void *> allocate(uint64_t bytes);
  Result<void *> makeInput(const schema::Port &port, Inputs &source);
  Status enqueue(void *stream, uint32_t launches);

  const LayerCopies &copies;
  uint32_t tokens;
  std::vector<runtime::Device::Memory> memory;
  std::vector<std::vector<const void *>> inputsOfCall;
  std::vector<void *> outputs;
};

} // namespace moe::bench

#endif // MOE_TOOLS_BENCH_WORKLOAD_H
