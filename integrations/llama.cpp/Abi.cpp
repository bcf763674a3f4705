#include "Abi.h"

#include <dlfcn.h>

namespace moe::ggml {

Api api;

template <typename Function>
static Status load(Function *&function, const char *name) {
  // What is preloaded counts first, as it does for llama.cpp.
  void *address = dlsym(RTLD_DEFAULT, name);
  function =
      reinterpret_cast<Function *>(address ? address : findFunction(name));
  if (!function)
    return makeError("lacks ", name);
  return {};
}

static Status loadAndTry() {
#define MOE_LOAD(name, ...) MOE_TRY(load(api.name, "ggml_" #name));
  MOE_GGML_FUNCTIONS(MOE_LOAD)
#undef MOE_LOAD
  if (api.backend_dev_count() == 0)
    return makeError("has no device");
  MOE_TRY(tryTables());
  return tryScheduler();
}

Status loadApi() {
  Status status = loadAndTry();
  if (status)
    return {};
  return makeError("ggml ", api.version ? api.version() : "here", " ",
                   status.error().message,
                   "; moec needs llama.cpp b9222 or later, and the newest may "
                   "need a newer moec");
}

int countUses(const Graph &graph, const Tensor *node) {
  size_t home = reinterpret_cast<uintptr_t>(node) >> 4;
  for (size_t probe = 0; probe < graph.slotCount; ++probe) {
    size_t slot = (home + probe) % graph.slotCount;
    if (!(graph.slotIsUsed[slot / 32] >> slot % 32 & 1))
      break;
    if (graph.slots[slot] == node)
      return graph.useCounts[slot];
  }
  return -1;
}

bool isGpu(Device *device) {
  int kind = api.backend_dev_type(device);
  return kind == GpuDevice || kind == IntegratedGpu;
}

bool isView(const Tensor *tensor) {
  std::string_view op = api.op_desc(tensor);
  return op == "VIEW" || op == "RESHAPE" || op == "PERMUTE" ||
         op == "TRANSPOSE";
}

bool isWeight(const Tensor *tensor) {
  return tensor->buffer && !tensor->viewSource &&
         api.backend_buffer_get_usage(tensor->buffer) == weightsUsage;
}

bool isExpertMatrix(const Tensor *tensor) {
  std::string_view name = tensor ? tensor->name : "";
  return name.starts_with("blk.") && name.ends_with("_exps.weight") &&
         tensor->extents[2] > 1;
}

} // namespace moe::ggml
