#include "VulkanGpu.h"

#include "../Memory.h"
#include "../ModelFile.h"
#include "Interposed.h"
#include "core/Device.h"
#include "moe/Runtime/Moert.h"

#include <bit>
#include <map>
#include <mutex>

namespace moe::ggml {

namespace {
struct HookedType {
  decltype(BufferType::allocate) allocate;
  Result<VulkanGpu> gpu;
};

struct Located {
  std::byte *address;
  size_t bytes;
  decltype(Buffer::free) free;
};

struct State {
  std::mutex mutex;
  std::map<BufferType *, HookedType> types;
  std::map<Buffer *, Located> buffers;
};
} // namespace

/// Never destroyed: a host may free its model from a static destructor.
static State &state = *new State;

static void freeBuffer(Buffer *buffer) {
  std::unique_lock lock(state.mutex);
  auto free = state.buffers.extract(buffer).mapped().free;
  lock.unlock();
  free(buffer);
}

static Buffer *allocate(BufferType *type, size_t bytes) {
  std::unique_lock lock(state.mutex);
  Buffer *buffer = state.types.at(type).allocate(type, bytes);
  std::byte *address = interposed::takeAllocation().address;
  if (buffer && bytes)
    state.buffers[buffer] = {address, bytes,
                             std::exchange(buffer->free, freeBuffer)};
  return buffer;
}

static Result<VulkanGpu> open(BufferType *type) {
  interposed::takeAllocation();
  std::unique_ptr<Buffer, void (*)(Buffer *)> markers(
      type->allocate(type, runtime::allocationAlignment),
      api.backend_buffer_free);
  if (!markers)
    return makeError("there is no room for a marker");
  Result<moe_vulkan_device> handles =
      interposed::describeDevice(interposed::takeAllocation().device);
  MOE_TRY(handles);
  const char *target = nullptr;
  MOE_TRY(toStatus(moe_vulkan_target(&*handles, &target)));
  return VulkanGpu{*handles, *findTarget(target), markers.release()};
}

void VulkanGpu::hook(BufferType *type) {
  Result<VulkanGpu> gpu = open(type);
  std::lock_guard lock(state.mutex);
  state.types[type] = {type->allocate, gpu};
  if (!gpu)
    return;
  type->allocate = allocate;
  // AMD's drivers ask for only four bytes.
  if (api.backend_buft_get_alignment(type) < runtime::allocationAlignment)
    getAlignmentSlot(type) = [](BufferType *) {
      return size_t{runtime::allocationAlignment};
    };
}

Result<const VulkanGpu *> VulkanGpu::of(BufferType *type) {
  std::lock_guard lock(state.mutex);
  const Result<VulkanGpu> &gpu = state.types.at(type).gpu;
  MOE_TRY(gpu);
  return &*gpu;
}

Tensor *VulkanGpu::makeMarker(const Nodes &nodes) const {
  Tensor *node = api.arange(nodes.get(), 0, 1, 1);
  // The start and the step.
  node->parameters[0] = std::bit_cast<int32_t>(interposed::markerBits[0]);
  node->parameters[2] = std::bit_cast<int32_t>(interposed::markerBits[1]);
  node->flags |= Tensor::Compute;
  node->buffer = markers;
  node->data = api.backend_buffer_get_base(markers);
  return node;
}

Status VulkanGpu::tryMarker(Backend *backend) const {
  Nodes nodes(16);
  Graph *graph = api.new_graph_custom(nodes.get(), 1, false);
  Tensor *marker = makeMarker(nodes);
  api.build_forward_expand(graph, marker);
  interposed::AtMarkers seen([](void *) {});
  if (api.backend_dev_supports_op(backend->device, marker))
    api.backend_graph_compute_async(backend, graph);
  api.backend_synchronize(backend);
  if (seen.count != 1)
    return makeError("cannot find ggml's command buffer");
  return {};
}

uint64_t VulkanGpu::findRoomFor(const Tensor *experts, Device *device) const {
  auto pad = [](uint64_t width) { return (width + 127) / 128 * 128; };
  uint64_t matrices = hasInName(experts, "gate_up") ? 2 : 1;
  uint64_t rowBytes = pad(experts->extents[0]) * api.type_size(experts->type) /
                          api.blck_size(experts->type) +
                      (target->matrix == Target::Matrix::Cooperative);
  uint64_t room =
      matrices * runtime::alignUp(experts->extents[2] * rowBytes *
                                  pad(experts->extents[1] / matrices));
  uint64_t loaded = api.nbytes(experts);
  if (room <= loaded + loaded / 100)
    return room;
  // Each call must give the same answer, whatever has been loaded meanwhile.
  size_t free = 0;
  size_t total = 0;
  api.backend_dev_memory(device, &free, &total);
  double grown = double(Original::measureOpenFiles()) * room / loaded;
  return grown + 2 * gpuMargin <= total ? room : loaded;
}

std::byte *addressOf(Buffer *buffer, void *data) {
  std::lock_guard lock(state.mutex);
  auto *pointer = static_cast<std::byte *>(data);
  auto known = state.buffers.find(buffer);
  if (known == state.buffers.end())
    return pointer;
  return known->second.address +
         (pointer -
          static_cast<std::byte *>(api.backend_buffer_get_base(buffer)));
}

void placeAt(Tensor *tensor, std::byte *address, Buffer *neighbour) {
  std::lock_guard lock(state.mutex);
  tensor->buffer = neighbour;
  tensor->data = address;
  for (auto &[buffer, located] : state.buffers)
    if (api.backend_buffer_get_type(buffer) ==
            api.backend_buffer_get_type(neighbour) &&
        address >= located.address &&
        address < located.address + located.bytes) {
      tensor->buffer = buffer;
      tensor->data =
          static_cast<std::byte *>(api.backend_buffer_get_base(buffer)) +
          (address - located.address);
    }
}

} // namespace moe::ggml
