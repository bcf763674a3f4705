// Places a layer's weights on its device.

#include "core/Layer.h"

#include <algorithm>
#include <array>

using namespace moe;
using namespace moe::runtime;

namespace {

/// Bounds what a weight takes beside its final form, on the host and the
/// device.
constexpr uint64_t stagingBytes = 32 << 20;

/// Moves weights to the device piece by piece, and reports how far it is.
class Loader {
public:
  Loader(const Context &context, uint64_t totalBytes)
      : context(context), device(*context.device), totalBytes(totalBytes) {}
  ~Loader() { report(totalBytes); }

  Result<Device::Memory> copy(const TensorData &data) {
    auto memory = device.allocate(data.size());
    MOE_TRY(memory);
    MOE_TRY(upload(memory->get(), data));
    return memory;
  }

  Result<Device::Memory> pack(const TensorData &data,
                              const schema::Packing &packing) {
    uint64_t slabBytes = data.size() / packing.slabs();
    uint64_t slabsPerPiece =
        std::clamp<uint64_t>(stagingBytes / slabBytes, 1, packing.slabs());
    auto packed =
        device.allocate(packing.slabs() * packing.packed_slab_bytes());
    MOE_TRY(packed);
    auto staging = device.allocate(slabsPerPiece * slabBytes);
    MOE_TRY(staging);

    for (uint64_t first = 0; first < packing.slabs(); first += slabsPerPiece) {
      uint64_t slabs = std::min(slabsPerPiece, packing.slabs() - first);
      MOE_TRY(upload(staging->get(),
                     data.slice(first * slabBytes, slabs * slabBytes)));
      std::array<void *, 2> operands = {
          staging->get(), packed->get() + first * packing.packed_slab_bytes()};
      if (uint32_t blocks = evaluate(*packing.grid(), slabs))
        MOE_TRY(device.launch(
            {packing.kernel(), blocks, int32_t(slabs), operands}, nullptr));
    }
    MOE_TRY(device.synchronize());
    return packed;
  }

private:
  Status upload(std::byte *memory, const TensorData &data) {
    for (uint64_t first = 0; first < data.size(); first += stagingBytes) {
      report(doneBytes);
      uint64_t bytes = std::min(stagingBytes, data.size() - first);
      Result<const uint8_t *> piece = data.read(first, bytes, scratch);
      MOE_TRY(piece);
      MOE_TRY(device.write(memory + first, *piece, bytes));
      doneBytes += bytes;
    }
    return {};
  }

  void report(uint64_t bytes) const {
    if (context.progress)
      context.progress(context.progressData, bytes, totalBytes);
  }

  const Context &context;
  Device &device;
  uint64_t totalBytes;
  uint64_t doneBytes = 0;
  std::vector<uint8_t> scratch;
};

} // namespace

Result<std::unique_ptr<Layer>>
Layer::bind(const std::shared_ptr<Context> &context, const schema::Layer &entry,
            const HostWeights &source) {
  const Device &device = *context->device;
  const schema::Program &program =
      *context->executable->programs()->Get(entry.program());
  const auto &weights = *program.weights();
  auto isUsableInPlace = [&](uint32_t i) {
    auto address = reinterpret_cast<uintptr_t>(source.data[i].data());
    return device.isHost() && !weights[i]->packing() && address &&
           address % device.operandAlignment() == 0;
  };
  uint64_t bytesToMove = 0;
  for (uint32_t i = 0; i < weights.size(); ++i)
    bytesToMove += isUsableInPlace(i) ? 0 : source.data[i].size();

  std::unique_ptr<Layer> layer(new Layer(context, program));
  Loader loader(*context, bytesToMove);
  for (uint32_t i = 0; i < weights.size(); ++i) {
    const TensorData &data = source.data[i];
    if (isUsableInPlace(i)) {
      layer->weights.push_back(data.data());
      layer->weightOwner = source.owner;
      continue;
    }
    const schema::Packing *packing = weights[i]->packing();
    auto copy = packing ? loader.pack(data, *packing) : loader.copy(data);
    if (!copy)
      return makeError("cannot load ", entry.tensors()->Get(i)->str(), ": ",
                       copy.error().message);
    layer->weights.push_back(copy->get());
    layer->weightCopies.push_back(std::move(*copy));
  }
  return layer;
}
