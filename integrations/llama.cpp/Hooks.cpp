// The plug-in adds no device. A device of its own would have another stream or
// thread pool than ggml's, and the scheduler would wait at every block.

#include "Hooks.h"

#include "ModelFile.h"
#include "Runner.h"
#include "Types.h"
#include "Weights.h"

#include <malloc.h>
#include <mutex>

namespace moe::ggml {

namespace {
struct Hooked {
  Device stock;
  enum Kind : uint8_t { Cpu, Cuda, Other } kind;
  int gpu;
};

struct HookedType {
  AllocatedSize stock;
  bool packsInPlace;
};

struct State {
  std::mutex mutex;
  std::map<Device *, Hooked> devices;
  std::map<BufferType *, HookedType> types;
  std::map<Backend *, std::unique_ptr<Runner>> runners;
};
} // namespace

/// Never destroyed: a host may free its model from a static destructor.
static State &state = *new State;

template <typename Map>
static auto &lookUp(Map &map, typename Map::key_type key) {
  std::lock_guard lock(state.mutex);
  return map[key];
}

static int compute(Backend *backend, Graph *graph) {
  return lookUp(state.runners, backend)->compute(*graph);
}

static void optimize(Backend *backend, Graph *graph, Lifetimes *lifetimes) {
  lookUp(state.runners, backend)->optimize(*graph, lifetimes);
}

static void freeBackend(Backend *backend) {
  std::unique_lock lock(state.mutex);
  auto entry = state.runners.extract(backend);
  lock.unlock();
  auto free = entry.mapped()->stock.free;
  entry.mapped().reset();
  free(backend);
}

/// ggml-cuda shows its stream to nobody, but makes it on first use. It is the
/// one word of a new back end's context that waiting for it changes.
static Result<void *> findStream(Backend *backend) {
  std::span words(static_cast<void **>(backend->context),
                  malloc_usable_size(backend->context) / sizeof(void *));
  std::vector<void *> before(words.begin(), words.end());
  api.backend_synchronize(backend);
  std::vector<void *> made;
  for (size_t i = 0; i < words.size(); ++i)
    if (words[i] != before[i])
      made.push_back(before[i] ? nullptr : words[i]);
  if (made.size() != 1 || !made[0])
    return makeError("cannot find ggml's stream");
  return made[0];
}

static void leaveDevice(Device *device, const std::string &reason) {
  log(api.backend_dev_name(device) + (": left all layers to ggml: " + reason));
}

static Backend *createBackend(Device *device, const char *parameters) {
  const Hooked &hooked = lookUp(state.devices, device);
  Backend *backend = hooked.stock.createBackend(device, parameters);
  if (!backend)
    return nullptr;
  Result<void *> stream =
      hooked.kind == Hooked::Cuda ? findStream(backend) : nullptr;
  if (!stream) {
    leaveDevice(device, stream.error().message);
    return backend;
  }
  lookUp(state.runners, backend) =
      std::make_unique<Runner>(backend, hooked.gpu, *stream);
  backend->compute = compute;
  backend->optimize = optimize;
  backend->free = freeBackend;
  return backend;
}

static bool multipliesExperts(const Tensor *op) {
  return isOp(op, "MUL_MAT_ID") && op->sources[0]->buffer &&
         isExpertMatrix(op->sources[0]);
}

/// The loader asks, with a nameless op, in which memory a weight may lie. ggml
/// would repack the experts in a way of its own that cannot be read back.
static bool cpuSupportsOp(Device *device, const Tensor *op) {
  if (!op->name[0] && multipliesExperts(op) && hasUsefulType(op->sources[0]) &&
      std::string_view(api.backend_buffer_name(op->sources[0]->buffer)) !=
          "CPU" &&
      !hasGpu())
    return false;
  return lookUp(state.devices, device).stock.supportsOp(device, op);
}

/// BLAS would take the router out of the block, for long batches only.
static bool acceleratorSupportsOp(Device *device, const Tensor *op) {
  if (multipliesExperts(op) ||
      (isOp(op, "MUL_MAT") && hasInName(op->sources[0], "ffn_gate_inp.")))
    return false;
  return lookUp(state.devices, device).stock.supportsOp(device, op);
}

static bool offloadsOp(Device *device, const Tensor *op) {
  bool offloads = lookUp(state.devices, device).stock.offloadsOp(device, op);
  if (offloads && multipliesExperts(op))
    weights::markStreamed(op->sources[0]);
  return offloads;
}

static size_t getAllocatedSize(BufferType *type, const Tensor *tensor) {
  const HookedType &hooked = lookUp(state.types, type);
  size_t size = hooked.stock ? hooked.stock(type, tensor) : api.nbytes(tensor);
  if (!isExpertMatrix(tensor))
    return size;
  if (!tensor->data)
    Original::noteLoading(tensor);
  return hooked.packsInPlace ? std::max(size, estimatePackedBytes(tensor))
                             : size;
}

static Hooked classify(Device *device) {
  Hooked hooked{*device, Hooked::Other};
  std::string_view name = api.backend_dev_name(device);
  if (api.backend_dev_type(device) == CpuDevice) {
    hooked.kind = Hooked::Cpu;
  } else if (name.starts_with("CUDA")) {
    hooked.gpu = std::strtol(name.data() + 4, nullptr, 10);
    const char *target = nullptr;
    if (moe_device_target(MOE_CUDA, hooked.gpu, &target) == MOE_OK)
      hooked.kind = Hooked::Cuda;
    else
      leaveDevice(device, moe_last_error());
  } else if (isGpu(device)) {
    leaveDevice(device, "the plug-in serves CUDA and the CPU");
  }
  return hooked;
}

void hookDevices() {
  std::lock_guard lock(state.mutex);
  for (size_t i = 0; i < api.backend_dev_count(); ++i) {
    Device *device = api.backend_dev_get(i);
    if (state.devices.contains(device))
      continue;
    Hooked::Kind kind = (state.devices[device] = classify(device)).kind;
    if (!isGpu(device))
      device->supportsOp =
          kind == Hooked::Cpu ? cpuSupportsOp : acceleratorSupportsOp;
    else if (device->offloadsOp)
      device->offloadsOp = offloadsOp;
    if (kind == Hooked::Other)
      continue;

    device->createBackend = createBackend;
    BufferType *type = api.backend_dev_buffer_type(device);
    state.types[type] = {
        std::exchange(type->slots[api.traits.allocatedSizeSlot],
                      getAllocatedSize),
        kind == Hooked::Cuda};
  }
}

} // namespace moe::ggml
