// Places a layer's weights on its device.

#include "core/Layer.h"

#include <algorithm>
#include <array>

using namespace moe;
using namespace moe::runtime;

/// Bounds what a weight takes on the device beside its packed form.
constexpr uint64_t stagingBytes = 32 << 20;

static Status upload(Device &device, std::byte *memory, const TensorData &data,
                     std::vector<uint8_t> &scratch) {
  for (uint64_t first = 0; first < data.size(); first += stagingBytes) {
    uint64_t bytes = std::min(stagingBytes, data.size() - first);
    Result<const uint8_t *> piece = data.read(first, bytes, scratch);
    MOE_TRY(piece);
    MOE_TRY(device.write(memory + first, *piece, bytes));
  }
  return {};
}

static Result<Device::Memory> copyWeight(Device &device,
                                         const schema::Weight &weight,
                                         const TensorData &data) {
  auto copy = device.allocate(weightBytes(weight));
  MOE_TRY(copy);
  std::vector<uint8_t> scratch;
  MOE_TRY(upload(device, copy->get(), data, scratch));
  return copy;
}

static Result<Device::Memory> packWeight(Device &device,
                                         const schema::Weight &weight,
                                         const TensorData &data) {
  const schema::Packing &packing = *weight.packing();
  uint64_t slabBytes = weightBytes(weight) / packing.slabs();
  uint64_t slabsPerPiece =
      std::clamp<uint64_t>(stagingBytes / slabBytes, 1, packing.slabs());
  auto packed = device.allocate(packing.slabs() * packing.packed_slab_bytes());
  MOE_TRY(packed);
  auto staging = device.allocate(slabsPerPiece * slabBytes);
  MOE_TRY(staging);

  std::vector<uint8_t> scratch;
  for (uint64_t first = 0; first < packing.slabs(); first += slabsPerPiece) {
    uint64_t slabs = std::min(slabsPerPiece, packing.slabs() - first);
    MOE_TRY(upload(device, staging->get(),
                   data.slice(first * slabBytes, slabs * slabBytes), scratch));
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
                            const TensorData &data) {
  return device.isHost() && !weight.packing() && data.data() &&
         reinterpret_cast<uintptr_t>(data.data()) % device.operandAlignment() ==
             0;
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
    const TensorData &data = source.data[i];
    if (isUsableInPlace(device, weight, data)) {
      layer->weights.push_back(data.data());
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
