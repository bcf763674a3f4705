#include "Helpers.h"

#include "Hooks.h"
#include "Libraries.h"

namespace moe::ggml {

static thread_local Backend *latestCpu = nullptr;

void Helpers::noteCpu(Backend *cpu) { latestCpu = cpu; }

static bool isBusy(void *stream) {
  constexpr int notReady = 600;
  static auto *query =
      reinterpret_cast<int (*)(void *)>(findInCudaDriver("cuStreamQuery"));
  return query && query(stream) == notReady;
}

Helpers::Helpers()
    : nodes(16), graph(api.new_graph_custom(nodes.get(), 1, false)) {
  api.build_forward_expand(graph, nodes.custom(Team::work, &job));
}

Result<int> Helpers::run(moe_context *context, void *stream,
                         const Enqueue &enqueue) {
  if (!latestCpu)
    return enqueue();
  Result<int> enqueued = success;
  job.help = [context] {
    moe_context_help(context);
    return false;
  };
  job.lead = [&] {
    enqueued = enqueue();
    while (isBusy(stream))
      moe_context_help(context);
  };
  // The CPU also asks the abort callback.
  int status = getStock(latestCpu).compute(latestCpu, graph);
  return status == success ? enqueued : status;
}

} // namespace moe::ggml
