// Places a layer's weights on its device.

#include "core/Layer.h"

#include <algorithm>
#include <array>

using namespace moe;
using namespace moe::runtime;

/// Bounds what a weight takes on the device beside its packed form.
constexpr uint64_t stagingBytes = 32 << 20;

static Result<Device::Memory>
copyWeight(Device &device, const schema::Weight &weight, const void *data) {
  auto copy = device.allocate(weightBytes(weight));
  MOE_TRY(copy);
  MOE_TRY(device.write(copy->get(), data, weightBytes(weight)));
  return copy;
}

static Result<Device::Memory>
packWeight(Device &device, const schema::Weight &weight, const void *data) {
  const schema::Packing &packing = *weight.packing();
  uint64_t slabBytes = weightBytes(weight) / packing.slabs();
  uint64_t slabsPerPiece =
      std::clamp<uint64_t>(stagingBytes / slabBytes, 1, packing.slabs());
  auto packed = device.allocate(packing.slabs() * packing.packed_slab_bytes());
  MOE_TRY(packed);
  auto staging = device.allocate(slabsPerPiece * slabBytes);
  MOE_TRY(staging);

  for (uint64_t first = 0; first < packing.slabs(); first += slabsPerPiece) {
    uint64_t slabs = std::min(slabsPerPiece, packing.slabs() - first);
    MOE_TRY(
        device.write(staging->get(),
                     static_cast<const std::byte *>(data) + first * slabBytes,
                     slabs * slabBytes));
    std::array<void *, 2> operands = {
        staging->get(), packed->get() + first * packing.packed_slab_bytes()};
    if (uint32_t blocks = evaluate(*packing.grid(), slabs))
      MOE_TRY(device.launch(
          {packing.kernel(), blocks, int32_t(slabs), operands}, nullptr));
  }
  MOE_TRY(device.synchronize());
  return packed;
}

static bool isUsableInPlace(const Device &device, const schema::Weight &weight,
                            const void *data) {
  return device.isHost() && !weight.packing() &&
         reinterpret_cast<uintptr_t>(data) % device.operandAlignment() == 0;
}

Result<std::unique_ptr<Layer>> Layer::bind(std::shared_ptr<Context> context,
                                           const schema::Layer &entry,
                                           const HostWeights &source) {
  Device &device = *context->device;
  const schema::Program &program =
      *context->executable->programs()->Get(entry.program());
  std::unique_ptr<Layer> layer(new Layer(std::move(context), program));
  for (uint32_t i = 0; i < program.weights()->size(); ++i) {
    const schema::Weight &weight = *program.weights()->Get(i);
    const void *data = source.data[i];
    if (isUsableInPlace(device, weight, data)) {
      layer->weights.push_back(data);
      layer->weightOwner = source.owner;
      continue;
    }
    auto copy = weight.packing() ? packWeight(device, weight, data)
                                 : copyWeight(device, weight, data);
    if (!copy)
      return makeError("cannot load ", entry.tensors()->Get(i)->str(), ": ",
                       copy.error().message);
    layer->weights.push_back(copy->get());
    layer->weightCopies.push_back(std::move(*copy));
  }
  return layer;
}
