// ggml's private tables have changed within a version before. Each slot that
// the plug-in replaces is therefore tried through the function that calls it.

#include "Abi.h"
#include "Owners.h"

#include <cstring>

namespace moe::ggml {

static bool wasCalled;

/// ggml takes a size from one slot, and checks that it is large enough.
static size_t rightSlot() {
  wasCalled = true;
  return sizeof(float);
}
static size_t otherSlot() { return sizeof(float); }

/// Whether `call` reaches the function at `offset` of the object that it gets.
template <typename Object, typename Call>
static bool reaches(size_t offset, Call call) {
  std::array<size_t (*)(), 64> table;
  table.fill(otherSlot);
  table[offset / sizeof(void *)] = rightSlot;
  wasCalled = false;
  call(reinterpret_cast<Object *>(table.data()));
  return wasCalled;
}

static bool agreesOnBackends() {
  Backend backend{};
  Device device{};
  backend.device = &device;
  return api.backend_get_device(&backend) == &device &&
         reaches<Backend>(offsetof(Backend, free), api.backend_free) &&
         reaches<Backend>(offsetof(Backend, compute), [](Backend *fake) {
           api.backend_graph_compute_async(fake, nullptr);
         });
}

static bool agreesOnDevices(const Tensor *op) {
  return reaches<Device>(
             offsetof(Device, createBackend),
             [](Device *fake) { api.backend_dev_init(fake, nullptr); }) &&
         reaches<Device>(
             offsetof(Device, supportsOp),
             [&](Device *fake) { api.backend_dev_supports_op(fake, op); }) &&
         reaches<Device>(offsetof(Device, offloadsOp), [&](Device *fake) {
           api.backend_dev_offload_op(fake, op);
         });
}

static bool agreesOnBuffers(Tensor scalar) {
  float value = 0;
  scalar.data = &value;
  auto in = [&](Buffer *buffer) {
    scalar.buffer = buffer;
    return &scalar;
  };
  return reaches<BufferType>(api.traits.allocatedSizeSlot * sizeof(void *),
                             [&](BufferType *fake) {
                               api.backend_buft_get_alloc_size(fake, &scalar);
                             }) &&
         reaches<Buffer>(offsetof(Buffer, read),
                         [&](Buffer *fake) {
                           api.backend_tensor_get(in(fake), &value, 0, 1);
                         }) &&
         reaches<Buffer>(offsetof(Buffer, write), [&](Buffer *fake) {
           api.backend_tensor_set(in(fake), &value, 0, 1);
         });
}

Status checkLayout() {
  Nodes nodes(64);
  Tensor *first = nodes.custom(nullptr, nullptr);
  Tensor *second = api.cont(nodes.get(), first);
  if (second->sources[0] != first ||
      std::strcmp(second->name, " (cont)") != 0 ||
      second->strides[0] != sizeof(float))
    return makeError("tensors");

  Graph *graph = api.new_graph_custom(nodes.get(), 4, false);
  api.build_forward_expand(graph, second);
  // The list of nodes follows the struct, which tells its size.
  if (static_cast<void *>(graph->nodes) != graph + 1 || graph->nodeCount != 2 ||
      countUses(*graph, first) != 1 || countUses(*graph, second) != 0)
    return makeError("graphs");
  if (!agreesOnBackends())
    return makeError("back ends");
  if (!agreesOnDevices(first))
    return makeError("devices");
  if (!agreesOnBuffers(*first))
    return makeError("buffers");
  return {};
}

} // namespace moe::ggml
