// ggml's version does not tell how its private tables are laid out. Each slot
// that the plug-in replaces is therefore tried through the function that calls
// it.

#include "Abi.h"
#include "Nodes.h"

#include <algorithm>
#include <cstring>
#include <numeric>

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

#define MOE_REACHES(Object, slot, call)                                        \
  reaches<Object>(offsetof(Object, slot), [&](Object *fake) { api.call; })

static bool agreesOnBackends() {
  Backend backend{};
  Device device{};
  backend.device = &device;
  return api.backend_get_device(&backend) == &device &&
         MOE_REACHES(Backend, free, backend_free(fake)) &&
         MOE_REACHES(Backend, compute,
                     backend_graph_compute_async(fake, nullptr));
}

static bool agreesOnTransfers(Tensor scalar) {
  float value = 0;
  scalar.data = &value;
  Tensor twin = scalar;
  return MOE_REACHES(Backend, copy,
                     backend_tensor_copy_async(fake, fake, &scalar, &twin)) &&
         MOE_REACHES(Backend, read,
                     backend_tensor_get_async(fake, &scalar, &value, 0, 1)) &&
         MOE_REACHES(Backend, write,
                     backend_tensor_set_async(fake, &scalar, &value, 0, 1)) &&
         MOE_REACHES(Backend, readRows,
                     backend_tensor_get_2d_async(fake, &scalar, &value, 0, 1, 2,
                                                 1, 1)) &&
         MOE_REACHES(
             Backend, writeRows,
             backend_tensor_set_2d_async(fake, &scalar, &value, 0, 1, 2, 1, 1));
}

static bool agreesOnDevices(const Tensor *op) {
  return MOE_REACHES(Device, createBackend, backend_dev_init(fake, nullptr)) &&
         MOE_REACHES(Device, wrapMemory,
                     backend_dev_buffer_from_host_ptr(fake, nullptr, 0, 0)) &&
         MOE_REACHES(Device, supportsOp, backend_dev_supports_op(fake, op)) &&
         MOE_REACHES(Device, offloadsOp, backend_dev_offload_op(fake, op)) &&
         MOE_REACHES(Registration, findFunction,
                     backend_reg_get_proc_address(fake, ""));
}

/// Only slots that are known to be optional may have been added, and each has a
/// function of its own.
static bool findBufferTraits(const Tensor &scalar) {
  auto countFunctions = [](std::initializer_list<const char *> names) {
    return std::ranges::count_if(names, findFunction);
  };
  api.traits.batchSlots =
      countFunctions({"ggml_backend_tensor_set_n", "ggml_backend_tensor_get_n",
                      "ggml_backend_tensor_copy_n"});
  api.traits.allocatedSizeSlot =
      4 + int(countFunctions({"ggml_backend_buft_alloc_buffer_n"}));

  std::array<size_t, 64> words{};
  std::iota(words.begin(), words.end(), 0);
  auto *numbered = reinterpret_cast<Buffer *>(words.data());
  return api.backend_buffer_get_size(numbered) == getSize(numbered) &&
         reaches<BufferType>((api.traits.allocatedSizeSlot - 2) *
                                 sizeof(void *),
                             api.backend_buft_get_alignment) &&
         MOE_REACHES(Device, getBufferType, backend_dev_buffer_type(fake)) &&
         reaches<BufferType>(api.traits.allocatedSizeSlot * sizeof(void *),
                             [&](BufferType *fake) {
                               api.backend_buft_get_alloc_size(fake, &scalar);
                             });
}

static bool agreesOnBuffers(Tensor scalar) {
  float value = 0;
  scalar.data = &value;
  auto in = [&](Buffer *buffer) {
    scalar.buffer = buffer;
    return &scalar;
  };
  return MOE_REACHES(BufferType, allocate,
                     backend_buft_alloc_buffer(fake, 1)) &&
         MOE_REACHES(Buffer, initTensor,
                     backend_buffer_init_tensor(fake, &scalar)) &&
         MOE_REACHES(Buffer, fill, backend_tensor_memset(in(fake), 0, 0, 1)) &&
         MOE_REACHES(Buffer, write,
                     backend_tensor_set(in(fake), &value, 0, 1)) &&
         MOE_REACHES(Buffer, read,
                     backend_tensor_get(in(fake), &value, 0, 1)) &&
         MOE_REACHES(Buffer, readRows,
                     backend_tensor_get_2d(in(fake), &value, 0, 1, 2, 1, 1)) &&
         MOE_REACHES(Buffer, clear, backend_buffer_clear(fake, 0));
}

Status tryTables() {
  auto changed = [](const char *what) {
    return makeError("has changed its ", what);
  };
  constexpr size_t objectHeaderBytes = 32;
  if (api.tensor_overhead() != sizeof(Tensor) + objectHeaderBytes)
    return changed("tensors");
  Nodes nodes(64);
  Tensor *first = nodes.custom(nullptr, nullptr);
  Tensor *second = api.cont(nodes.get(), first);
  if (second->sources[0] != first ||
      std::strcmp(second->name, " (cont)") != 0 ||
      second->strides[0] != sizeof(float))
    return changed("tensors");

  Graph *graph = api.new_graph_custom(nodes.get(), 4, false);
  api.build_forward_expand(graph, second);
  // The list of nodes follows the struct, which tells its size.
  if (static_cast<void *>(graph->nodes) != graph + 1 || graph->nodeCount != 2 ||
      countUses(*graph, first) != 1 || countUses(*graph, second) != 0 ||
      !(second->flags & Tensor::Compute))
    return changed("graphs");
  if (!agreesOnBackends() || !agreesOnTransfers(*first))
    return changed("back ends");
  if (!agreesOnDevices(first))
    return changed("devices");
  if (!findBufferTraits(*first) || !agreesOnBuffers(*first))
    return changed("buffers");
  return {};
}

} // namespace moe::ggml
