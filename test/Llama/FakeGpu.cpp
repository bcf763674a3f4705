// A stand-in for ggml's CUDA or ROCm back end, which GGML_BACKEND_PATH names.
// Its memory is the executor's, where moec's kernels run. ggml's CPU back end
// computes the other nodes. All work is done at once, so no missing wait can
// show.
//
// One build serves all versions of ggml, so ops go by their names.

#include "FakeGpuMemory.h"

#include <ggml-cpp.h>

#include <cstring>
#include <string_view>

using namespace fake;

extern "C" {
int cuStreamCreate(char **, unsigned);
int cuStreamDestroy_v2(char *);
}

namespace {
struct Context {
  ggml_backend_ptr cpu;
  /// Made on first use, which is how the plug-in finds it.
  char *stream = nullptr;
};
} // namespace

/// As it was before the plug-in hooked it.
static ggml_backend_device stockCpu;

static Context &getContext(ggml_backend_t backend) {
  return *static_cast<Context *>(backend->context);
}

static void useStream(ggml_backend_t backend) {
  if (char *&stream = getContext(backend).stream; !stream)
    cuStreamCreate(&stream, 0);
}

static bool isOp(const ggml_tensor *node, std::string_view name) {
  return ggml_op_name(node->op) == name;
}

static bool touchesMemory(const ggml_tensor *node) {
  for (const char *name : {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"})
    if (isOp(node, name))
      return false;
  return !ggml_is_empty(node) && (node->flags & GGML_TENSOR_FLAG_COMPUTE);
}

static ggml_status compute(ggml_backend_t backend, ggml_cgraph *graph) {
  useStream(backend);
  for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
    const ggml_tensor *node = ggml_graph_node(graph, i);
    if (!touchesMemory(node))
      continue;
    accessOnDevice(node, 0, ggml_nbytes(node));
    for (const ggml_tensor *source : node->src)
      if (source)
        accessOnDevice(source, 0, ggml_nbytes(source));
  }
  return ggml_backend_graph_compute(getContext(backend).cpu.get(), graph);
}

static void freeBackend(ggml_backend_t backend) {
  cuStreamDestroy_v2(getContext(backend).stream);
  delete &getContext(backend);
  delete backend;
}

static ggml_backend_t createBackend(ggml_backend_dev_t device, const char *) {
  static ggml_guid guid = "moec's fake GPU";
  ggml_backend_t cpu = stockCpu.createBackend(&stockCpu, nullptr);
  reinterpret_cast<ggml_backend_set_n_threads_t>(
      ggml_backend_reg_get_proc_address(stockCpu.registration,
                                        "ggml_backend_set_n_threads"))(cpu, 1);
  return new ggml_backend{.guid = &guid,
                          .getName = [](auto) { return getDeviceName(); },
                          .free = freeBackend,
                          .write = writeToDevice,
                          .read = readFromDevice,
                          .synchronize = useStream,
                          .compute = compute,
                          .recordEvent = [](auto, auto) {},
                          .awaitEvent = [](auto, auto) {},
                          .device = device,
                          .context = new Context{ggml_backend_ptr(cpu)}};
}

/// Whether weights in host memory are copied to the GPU for this op.
static bool offloadsOp(ggml_backend_dev_t, const ggml_tensor *op) {
  constexpr int64_t longBatch = 32;
  if (isOp(op, "MUL_MAT"))
    return op->ne[1] >= longBatch;
  if (isOp(op, "MUL_MAT_ID") || isOp(op, "ROPE"))
    return op->ne[2] >= longBatch;
  return !isOp(op, "GET_ROWS") && ggml_nrows(op) >= longBatch;
}

static void getProperties(ggml_backend_dev_t device,
                          ggml_backend_dev_props *properties) {
  // This fills in those that only newer versions have.
  stockCpu.getProperties(&stockCpu, properties);
  properties->name = device->getName(device);
  properties->description = device->getDescription(device);
  properties->type = device->getKind(device);
  measureMemory(device, &properties->memory_free, &properties->memory_total);
  ggml_backend_dev_caps &can = properties->caps;
  can.async = can.host_buffer = can.events = true;
  can.buffer_from_host_ptr = false;
}

extern "C" ggml_backend_reg_t ggml_backend_init() {
  static ggml_backend_reg registration;
  static ggml_backend_device gpu{
      .getName = [](auto) { return getDeviceName(); },
      .getDescription = [](auto) { return "Fake GPU"; },
      .getMemory = measureMemory,
      .getKind = [](auto) { return GGML_BACKEND_DEVICE_TYPE_GPU; },
      .getProperties = getProperties,
      .createBackend = createBackend,
      .getBufferType = getDeviceBufferType,
      .getHostBufferType = getHostBufferType,
      .supportsOp = [](auto,
                       auto *op) { return stockCpu.supportsOp(&stockCpu, op); },
      .supportsBufferType =
          [](auto self, auto type) {
            return type == getDeviceBufferType(self);
          },
      .offloadsOp = offloadsOp,
      .createEvent = [](auto self) { return new ggml_backend_event{self}; },
      .freeEvent = [](auto, auto event) { delete event; },
      .awaitEvent = [](auto, auto) {},
      .registration = &registration};
  // Programs may load their back ends again, after the plug-in has started.
  if (!registration.apiVersion)
    stockCpu = *ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  registration = {.apiVersion = stockCpu.registration->apiVersion,
                  .getName = [](auto) { return "CUDA"; },
                  .countDevices = [](auto) { return size_t{1}; },
                  .getDevice = [](auto, size_t) { return &gpu; }};
  return &registration;
}
