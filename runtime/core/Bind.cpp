// Places a layer's weights on its device.

#include "core/Layer.h"
#include "core/Loader.h"
#include "moe/Model/FileText.h"

using namespace moe;
using namespace moe::runtime;

Result<std::unique_ptr<Layer>>
Layer::create(const std::shared_ptr<Context> &context,
              const schema::Program &program) {
  std::unique_ptr<Layer> layer(new Layer(context, program));
  if (const schema::Cache *needs = program.cache()) {
    auto history = context->expertCache->addLayer(*needs);
    MOE_TRY(history);
    layer->cacheHistory = std::move(*history);
  }
  return layer;
}

Result<std::unique_ptr<Layer>>
Layer::bind(const std::shared_ptr<Context> &context, const schema::Layer &entry,
            const HostWeights &source) {
  Device &device = *context->device;
  const schema::Program &program =
      *context->executable->programs()->Get(entry.program());
  const auto &weights = *program.weights();
  auto isUsableInPlace = [&](uint32_t i) {
    auto address = reinterpret_cast<uintptr_t>(source.data[i].data());
    return device.isHost() && !weights[i]->packing() && address &&
           address % device.operandAlignment() == 0;
  };
  auto isPinned = [&](uint32_t i) {
    return !device.isHost() && weights[i]->offloaded();
  };
  uint64_t bytesToMove = 0;
  for (uint32_t i = 0; i < weights.size(); ++i)
    bytesToMove +=
        isUsableInPlace(i) || isPinned(i) ? 0 : source.data[i].size();

  Loader loader(*context, bytesToMove);
  auto layer = create(context, program);
  MOE_TRY(layer);
  auto place = [&, &bound = **layer](uint32_t i) -> Result<const void *> {
    const TensorData &data = source.data[i];
    if (isUsableInPlace(i) || isPinned(i))
      bound.weightOwner = source.owner;
    if (isUsableInPlace(i))
      return static_cast<const void *>(data.data());
    if (isPinned(i)) {
      auto pinned = device.pin(data);
      MOE_TRY(pinned);
      return bound.pinnedWeights.emplace_back(*pinned).get();
    }
    auto copy = loader.load(*weights[i], data);
    MOE_TRY(copy);
    return static_cast<const void *>(
        bound.weightCopies.emplace_back(std::move(*copy)).get());
  };
  for (uint32_t i = 0; i < weights.size(); ++i) {
    Result<const void *> address = place(i);
    if (!address)
      return makeError("cannot load ",
                       printable(entry.tensors()->Get(i)->string_view()), ": ",
                       address.error().message);
    (*layer)->weights.push_back(*address);
  }
  return layer;
}

Result<std::unique_ptr<Layer>>
Layer::bindPacked(const std::shared_ptr<Context> &context,
                  const schema::Layer &entry,
                  std::span<const void *const> weights) {
  const schema::Program &program =
      *context->executable->programs()->Get(entry.program());
  if (weights.size() != program.weights()->size())
    return makeError("the layer has ", program.weights()->size(),
                     " weights, not ", weights.size());
  for (uint32_t i = 0; i < weights.size(); ++i)
    MOE_TRY(checkWeightAddress(*context->device, *program.weights()->Get(i),
                               entry.tensors()->Get(i)->string_view(),
                               weights[i]));
  auto layer = create(context, program);
  MOE_TRY(layer);
  (*layer)->weights.assign(weights.begin(), weights.end());
  return layer;
}
