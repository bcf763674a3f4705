// Preloaded, this makes ggml seem to be a later version, and to have changed
// the part that MOE_TEST_CHANGE names.

#include <cstdlib>
#include <dlfcn.h>
#include <string_view>

static bool changes(std::string_view part) {
  const char *chosen = std::getenv("MOE_TEST_CHANGE");
  return chosen && chosen == part;
}

#define MOE_STOCK(name)                                                        \
  reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

extern "C" {

const char *ggml_version() { return "99.0.0"; }

size_t ggml_tensor_overhead() {
  return MOE_STOCK(ggml_tensor_overhead)() + (changes("tensors") ? 16 : 0);
}

/// As if a slot had been added before it. Only a GPU back end makes it matter.
bool ggml_backend_dev_offload_op(void *device, const void *op) {
  if (!changes("devices"))
    return MOE_STOCK(ggml_backend_dev_offload_op)(device, op);
  using Slot = bool (*)(void *, const void *);
  Slot slot = static_cast<Slot *>(device)[12];
  return slot && slot(device, op);
}

/// The first call is the plug-in's trial.
void ggml_backend_sched_split_graph(void *scheduler, void *graph) {
  static bool isFirst = true;
  if (!changes("scheduler") || !isFirst)
    MOE_STOCK(ggml_backend_sched_split_graph)(scheduler, graph);
  isFirst = false;
}
}
