// ggml calls a back end's `optimize` from its scheduler alone, so that is what
// the plug-in has to try.

#include "Abi.h"
#include "Nodes.h"

#include <functional>
#include <unwind.h>

namespace moe::ggml {

namespace {
struct Trial {
  const void *outerFrame;
  int nodeCount = 0;
  bool hasLifetimes = false;
};
} // namespace

static Trial *trial;

/// An older ggml passes no third argument, so this may be any number. The real
/// one lies on the scheduler's stack, with a function and that stack's address.
static bool isReal(const Lifetimes *lifetimes) {
  auto isInScheduler = [inner = __builtin_frame_address(0)](const void *data) {
    return reinterpret_cast<uintptr_t>(data) % alignof(void *) == 0 &&
           std::less<const void *>()(inner, data) &&
           std::less<const void *>()(data, trial->outerFrame);
  };
  if (!isInScheduler(lifetimes) || !isInScheduler(lifetimes->data))
    return false;
  auto *function = reinterpret_cast<char *>(lifetimes->keepAlive);
  return function && _Unwind_FindEnclosingFunction(function + 1) == function;
}

Status tryScheduler() {
  Device *cpu = api.backend_dev_by_type(CpuDevice);
  std::unique_ptr<Backend, void (*)(Backend *)> backend(
      cpu ? api.backend_dev_init(cpu, nullptr) : nullptr, api.backend_free);
  if (!backend)
    return makeError("has no CPU back end that starts");
  backend->optimize = [](Backend *, Graph *graph, Lifetimes *lifetimes) {
    trial->nodeCount = graph->nodeCount;
    trial->hasLifetimes = isReal(lifetimes);
  };

  constexpr size_t capacity = 16;
  Nodes nodes(64);
  Graph *graph = api.new_graph_custom(nodes.get(), capacity, false);
  api.build_forward_expand(
      graph, api.cont(nodes.get(), nodes.custom(nullptr, nullptr)));
  Trial outcome{__builtin_frame_address(0)};
  trial = &outcome;
  Backend *list = backend.get();
  Scheduler *scheduler =
      api.backend_sched_new(&list, nullptr, 1, capacity, false, false);
  api.backend_sched_split_graph(scheduler, graph);
  api.backend_sched_free(scheduler);
  trial = nullptr;

  if (outcome.nodeCount != graph->nodeCount)
    return makeError("has changed its scheduler");
  api.traits.hasLifetimes = outcome.hasLifetimes;
  return {};
}

} // namespace moe::ggml
