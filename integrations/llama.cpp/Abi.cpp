#include "Abi.h"

#include <algorithm>
#include <dlfcn.h>

namespace moe::ggml {

Api api;

static constexpr Version versions[] = {{"0.12.", 2, 4, 0, false},
                                       {"1.0.", 3, 5, 3, true}};

void *findFunction(const char *name) {
  if (void *function = dlsym(RTLD_NEXT, name))
    return function;
  // Loaded by ggml itself, the plug-in has no library after it.
  for (const char *library :
       {"libllama.so.1", "libllama.so.0", "libggml.so.1", "libggml.so.0"})
    if (void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD))
      return dlsym(handle, name);
  return nullptr;
}

template <typename Function>
static Status load(Function *&function, const char *name) {
  // What is preloaded counts first, as it does for llama.cpp.
  void *address = dlsym(RTLD_DEFAULT, name);
  function =
      reinterpret_cast<Function *>(address ? address : findFunction(name));
  if (!function)
    return makeError("this process has no shared ggml library with ", name);
  return {};
}

Status loadApi() {
  MOE_TRY(load(api.version, "ggml_version"));
  std::string_view name = api.version();
  const Version *known = std::ranges::find_if(
      versions, [&](auto &entry) { return name.starts_with(entry.prefix); });
  if (known == std::end(versions)) {
    std::string list;
    for (const Version &entry : versions)
      list.append(list.empty() ? "" : " or ").append(entry.prefix) += 'x';
    return makeError("ggml is version ", name, ", and the plug-in needs ",
                     list);
  }
  api.traits = *known;

#define MOE_LOAD(name, ...) MOE_TRY(load(api.name, "ggml_" #name));
  MOE_GGML_FUNCTIONS(MOE_LOAD)
#undef MOE_LOAD

  if (api.backend_dev_count() == 0)
    return makeError("ggml has no device");
  if (int found =
          api.backend_dev_backend_reg(api.backend_dev_get(0))->apiVersion;
      found != known->apiVersion)
    return makeError("ggml ", name, " has version ", found,
                     " of the back-end interface, and the plug-in needs ",
                     known->apiVersion);
  if (Status layout = checkLayout(); !layout)
    return makeError("ggml ", name, " has changed its ",
                     layout.error().message);
  return {};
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
