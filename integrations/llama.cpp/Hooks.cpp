// The plug-in adds no device. A device of its own would have another stream or
// thread pool than ggml's, and the scheduler would wait at every block.

#include "Hooks.h"

#include "Buffers.h"
#include "Libraries.h"
#include "Loading.h"
#include "Runner.h"
#include "Weights.h"
#include "gpu/Driver.h"

#include <malloc.h>
#include <mutex>

namespace moe::ggml {

namespace {
struct Hooked {
  Device stock;
  bool isAccelerator;
  /// `MOE_ANY_DEVICE` for one that is left to ggml.
  moe_device kind = MOE_ANY_DEVICE;
  int gpu = 0;
};

struct State {
  std::mutex mutex;
  std::map<Device *, Hooked> devices;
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
  return findRunner(backend)->compute(*graph);
}

static void optimize(Backend *backend, Graph *graph, Lifetimes *lifetimes) {
  findRunner(backend)->optimize(*graph, lifetimes);
}

Runner *findRunner(Backend *backend) {
  std::lock_guard lock(state.mutex);
  auto found = state.runners.find(backend);
  return found == state.runners.end() ? nullptr : found->second.get();
}

const Backend &getStock(Backend *backend) {
  Runner *runner = findRunner(backend);
  return runner ? runner->stock : *backend;
}

/// A GPU's transfers that do not wait also bypass the tensor's buffer.
static void hookTransfers(Backend *backend) {
  if (backend->copy)
    backend->copy = [](Backend *from, Backend *self, const Tensor *source,
                       Tensor *target) {
      return !isFollowed(source) && !isFollowed(target) &&
             getStock(self).copy(from, self, source, target);
    };
  if (backend->write)
    backend->write = [](Backend *self, Tensor *tensor, const void *data,
                        size_t offset, size_t size) {
      if (StandIn::of(tensor))
        return api.backend_tensor_set(tensor, data, offset, size);
      prepareWrite(tensor, size);
      getStock(self).write(self, tensor, data, offset, size);
    };
  if (backend->read)
    backend->read = [](Backend *self, const Tensor *tensor, void *data,
                       size_t offset, size_t size) {
      if (StandIn::of(tensor))
        api.backend_tensor_get(tensor, data, offset, size);
      else if (!readDisplaced(tensor, data, offset, size))
        getStock(self).read(self, tensor, data, offset, size);
    };
  if (backend->writeRows)
    backend->writeRows = [](Backend *self, Tensor *tensor, const void *data,
                            size_t offset, size_t size, size_t rows,
                            size_t stride, size_t dataStride) {
      if (StandIn::of(tensor))
        return api.backend_tensor_set_2d(tensor, data, offset, size, rows,
                                         stride, dataStride);
      prepareWrite(tensor, size * rows);
      getStock(self).writeRows(self, tensor, data, offset, size, rows, stride,
                               dataStride);
    };
  if (backend->readRows)
    backend->readRows = [](Backend *self, const Tensor *tensor, void *data,
                           size_t offset, size_t size, size_t rows,
                           size_t stride, size_t dataStride) {
      if (StandIn::of(tensor) || readDisplaced(tensor, data, offset, size))
        api.backend_tensor_get_2d(tensor, data, offset, size, rows, stride,
                                  dataStride);
      else
        getStock(self).readRows(self, tensor, data, offset, size, rows, stride,
                                dataStride);
    };
}

static void freeBackend(Backend *backend) {
  std::unique_lock lock(state.mutex);
  auto entry = state.runners.extract(backend);
  lock.unlock();
  auto free = entry.mapped()->stock.free;
  entry.mapped().reset();
  free(backend);
}

/// ggml-cuda, which ggml-hip is built from, shows its stream to nobody, but
/// makes it on first use. It is the one word of a new back end's context that
/// waiting for it changes.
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

static Result<Runner::Access> findAccess(const Hooked &hooked,
                                         Backend *backend) {
  Runner::Access access{hooked.kind, hooked.gpu};
  if (hooked.kind == MOE_VULKAN) {
    auto gpu = VulkanGpu::of(api.backend_dev_buffer_type(backend->device));
    MOE_TRY(gpu);
    MOE_TRY((*gpu)->tryMarker(backend));
    access.vulkan = *gpu;
  } else if (hooked.kind != MOE_CPU) {
    Result<void *> stream = findStream(backend);
    MOE_TRY(stream);
    access.stream = *stream;
  }
  return access;
}

static Backend *createBackend(Device *device, const char *parameters) {
  const Hooked &hooked = lookUp(state.devices, device);
  Backend *backend = hooked.stock.createBackend(device, parameters);
  if (!backend)
    return nullptr;
  Result<Runner::Access> access = findAccess(hooked, backend);
  if (!access) {
    leaveDevice(device, access.error().message);
    return backend;
  }
  lookUp(state.runners, backend) = std::make_unique<Runner>(backend, *access);
  backend->compute = compute;
  backend->optimize = optimize;
  backend->free = freeBackend;
  hookTransfers(backend);
  return backend;
}

static bool supportsOp(Device *device, const Tensor *op) {
  noteSupportQuery();
  const Hooked &hooked = lookUp(state.devices, device);
  // BLAS would take the router out of the block, for long batches only.
  if (hooked.isAccelerator &&
      (multipliesExperts(op)
           ? weights::mayTake(op->sources[0])
           : isOp(op, "MUL_MAT") && hasInName(op->sources[0], "ffn_gate_inp.")))
    return false;
  if (isOp(op, "MUL_MAT_ID"))
    if (auto offloader = Offloader::find(device);
        offloader && offloader->replacesLlamasCache(op))
      return false;
  return hooked.stock.supportsOp(device, op);
}

static bool offloadsOp(Device *device, const Tensor *op) {
  auto stock = lookUp(state.devices, device).stock.offloadsOp;
  // The first graphs are short, and must not have the experts repacked.
  if (multipliesExperts(op)) {
    Tensor longer = *op;
    longer.extents[2] = std::max<int64_t>(op->extents[2], 512);
    if (stock(device, &longer))
      weights::markStreamed(op->sources[0]);
  }
  // The scheduler owns the op, and itself replaces sources with their copies.
  return claimForGpu(device, const_cast<Tensor *>(op)) || stock(device, op);
}

/// With GGML_CUDA_DEVICES, ggml deals more devices out over the GPUs in turn.
static int findGpu(moe_device kind, int device) {
  int count = 0;
  if (Result<const gpu::Driver *> driver = gpu::Driver::get(kind))
    (*driver)->deviceGetCount(&count);
  return count > 0 ? device % count : device;
}

static Hooked classify(Device *device) {
  bool isCpu = api.backend_dev_type(device) == CpuDevice;
  Hooked hooked{*device, !isCpu && !isGpu(device)};
  std::string_view name = api.backend_dev_name(device);
  if (isCpu) {
    hooked.kind = MOE_CPU;
  } else if (isVulkan(device)) {
    hooked.kind = MOE_VULKAN;
  } else if (name.starts_with("CUDA") || name.starts_with("ROCm")) {
    moe_device kind = name.starts_with("CUDA") ? MOE_CUDA : MOE_HIP;
    hooked.gpu = findGpu(kind, std::strtol(name.data() + 4, nullptr, 10));
    const char *target = nullptr;
    if (moe_device_target(kind, hooked.gpu, &target) == MOE_OK)
      hooked.kind = kind;
    else
      leaveDevice(device, moe_last_error());
  } else if (isGpu(device)) {
    leaveDevice(device, "the plug-in serves CUDA, ROCm, Vulkan and the CPU");
  }
  return hooked;
}

void hookDevices() {
  std::lock_guard lock(state.mutex);
  for (size_t i = 0; i < api.backend_dev_count(); ++i) {
    Device *device = api.backend_dev_get(i);
    if (state.devices.contains(device))
      continue;
    moe_device kind = (state.devices[device] = classify(device)).kind;
    device->supportsOp = supportsOp;
    if (isGpu(device) && device->offloadsOp)
      device->offloadsOp = offloadsOp;
    if (kind != MOE_ANY_DEVICE) {
      device->createBackend = createBackend;
      hookLoading(device);
    }
  }
}

} // namespace moe::ggml
