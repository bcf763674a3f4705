#include "StandIn.h"

#include "Buffers.h"
#include "Loading.h"
#include "Offloader.h"
#include "Types.h"

#include <algorithm>

namespace moe::ggml {

void StandIn::refresh() {
  if (std::exchange(copiedVersion, version) != version &&
      !isExpertMatrix(original))
    writeToGpu(buffer.get(), &tensor, original->data, 0, api.nbytes(original));
}

/// A callback finds the stand-in among a node's sources, and means the weight.
static void forwardToOriginal(Buffer *buffer) {
  buffer->read = [](Buffer *, const Tensor *tensor, void *data, size_t offset,
                    size_t size) {
    api.backend_tensor_get(StandIn::of(tensor)->original, data, offset, size);
  };
  buffer->write = [](Buffer *, Tensor *tensor, const void *data, size_t offset,
                     size_t size) {
    api.backend_tensor_set(StandIn::of(tensor)->original, data, offset, size);
  };
  buffer->fill = [](Buffer *, Tensor *tensor, uint8_t value, size_t offset,
                    size_t size) {
    api.backend_tensor_memset(StandIn::of(tensor)->original, value, offset,
                              size);
  };
  buffer->writeRows = buffer->readRows = nullptr;
  buffer->copy = nullptr;
  std::ranges::fill(getBatchSlots(buffer), nullptr);
}

static std::unique_ptr<StandIn> makeStandIn(Device *gpu, Tensor *original) {
  bool isMatrix = isExpertMatrix(original);
  Buffer *buffer = allocateAsStock(gpu, isMatrix ? 1 : api.nbytes(original));
  if (!buffer)
    return nullptr;
  api.backend_buffer_set_usage(buffer, weightsUsage);
  auto standIn = std::make_unique<StandIn>(*original, original, gpu);
  standIn->buffer = {buffer, api.backend_buffer_free};
  standIn->tensor.buffer = buffer;
  standIn->tensor.extra = &standIn->tensor;
  if (!isMatrix)
    standIn->tensor.data = api.backend_buffer_get_base(buffer);
  standIn->writeToGpu = buffer->write;
  forwardToOriginal(buffer);
  standIn->refresh();
  return standIn;
}

static bool substitute(Device *gpu, Tensor *&weight) {
  if (!weight || !weight->data || !isWeight(weight) ||
      !api.backend_buffer_is_host(weight->buffer))
    return false;
  Entry &entry = getEntry(weight);
  if (entry.weight.isPacked() || entry.weight.isDisplaced())
    return false;
  if (!entry.standIn)
    entry.standIn = makeStandIn(gpu, weight);
  if (!entry.standIn || entry.standIn->gpu != gpu ||
      !entry.standIn->refusal.empty())
    return false;
  weight = &entry.standIn->tensor;
  return true;
}

/// The nearest weight behind `value` says where it is computed: that of a norm,
/// or of the block's earlier product.
static bool comesFrom(Device *gpu, const Tensor *value) {
  for (; value; value = value->sources[0])
    for (const Tensor *source : value->sources)
      if (source && isWeight(source))
        return api.backend_buffer_get_type(source->buffer) ==
               api.backend_dev_buffer_type(gpu);
  return false;
}

bool claimForGpu(Device *gpu, Tensor *op) {
  std::lock_guard lock(getBuffersMutex());
  if (isOp(op, "ADD_ID") && op->sources[0])
    return StandIn::of(op->sources[0]->sources[0]) &&
           substitute(gpu, op->sources[1]);
  if (!multipliesExperts(op) || !op->sources[0]->data || !op->sources[2] ||
      usesAllExperts(op) || !hasKnownType(op->sources[0]) ||
      !comesFrom(gpu, op->sources[1]))
    return false;
  std::shared_ptr<Offloader> offloader = Offloader::find(gpu);
  return offloader && offloader->hasRoomFor(op) &&
         substitute(gpu, op->sources[0]);
}

bool hasStandIn(const Tensor *original) {
  std::lock_guard lock(getBuffersMutex());
  Entry *entry = findEntry(original);
  return entry && entry->standIn;
}

std::vector<StandIn *> findStandIns(std::span<Tensor *const> nodes) {
  std::vector<StandIn *> found;
  for (const Tensor *node : nodes)
    for (const Tensor *source : node->sources)
      if (StandIn *standIn = StandIn::of(source))
        found.push_back(standIn);
  return found;
}

} // namespace moe::ggml
