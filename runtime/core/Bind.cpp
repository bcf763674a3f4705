// Places a layer's weights on its device.

#include "core/Layer.h"
#include "core/Loader.h"
#include "moe/Model/FileText.h"

using namespace moe;
using namespace moe::runtime;

Layer::~Layer() {
  // This waits for the launches that are under way.
  history.memory = {};
  if (host)
    context->expertCache->getWorker()->remove(history.firstKey);
}

Result<const void *> Layer::pin(uint32_t position, const TensorData &data,
                                bool mayCopy) {
  Result<Mapped> pinned = context->expertCache->getLink().pin(data, mayCopy);
  MOE_TRY(pinned);
  pinnedWeights[position] = *pinned;
  return static_cast<const void *>(pinned->onDevice);
}

/// The experts are the GPU's own copy. Their biases and scales are read back.
Status Layer::bindHost(const schema::Layer &hostEntry) {
  std::unique_ptr<Layer> layer(new Layer(
      context->host, programOf(*context->host->executable, hostEntry)));
  for (uint32_t i = 0; i < hostEntry.tensors()->size(); ++i) {
    uint32_t position = *findOnGpu(*context->executable, hostEntry, i);
    if (auto pinned = pinnedWeights.find(position);
        pinned != pinnedWeights.end()) {
      layer->weights.push_back(pinned->second.onHost);
      continue;
    }
    uint64_t bytes = weightBytes(*program.weights()->Get(position));
    auto copy = context->host->device->allocate(bytes);
    MOE_TRY(copy);
    MOE_TRY(context->device->read(copy->get(), weights[position], bytes));
    layer->weights.push_back(
        layer->weightCopies.emplace_back(std::move(*copy)).get());
  }
  host = std::move(layer);
  return {};
}

Status Layer::joinCache(const schema::Layer &entry) {
  if (!program.cache())
    return {};
  if (context->host)
    if (auto *hostEntry =
            findLayerEntry(*context->host->executable, entry.index()))
      MOE_TRY(bindHost(*hostEntry));
  auto added =
      context->expertCache->addLayer(*program.cache(), host != nullptr);
  MOE_TRY(added);
  history = std::move(*added);
  if (host)
    context->expertCache->getWorker()->add(history.firstKey, *host,
                                           host->program);
  return {};
}

Result<std::unique_ptr<Layer>>
Layer::bind(const std::shared_ptr<Context> &context, const schema::Layer &entry,
            const HostWeights &source) {
  Device &device = *context->device;
  const schema::Program &program = programOf(*context->executable, entry);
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
  std::unique_ptr<Layer> layer(new Layer(context, program));
  auto place = [&, &bound = *layer](uint32_t i) -> Result<const void *> {
    const TensorData &data = source.data[i];
    if (isUsableInPlace(i) || isPinned(i))
      bound.weightOwner = source.owner;
    if (isUsableInPlace(i))
      return static_cast<const void *>(data.data());
    if (isPinned(i))
      return bound.pin(i, data, /*mayCopy=*/true);
    return loader.load(*weights[i], data, bound.weightCopies);
  };
  for (uint32_t i = 0; i < weights.size(); ++i) {
    Result<const void *> address = place(i);
    if (!address)
      return makeError("cannot load ",
                       printable(entry.tensors()->Get(i)->string_view()), ": ",
                       address.error().message);
    layer->weights.push_back(*address);
  }
  MOE_TRY(layer->joinCache(entry));
  return layer;
}

Result<std::unique_ptr<Layer>>
Layer::bindPacked(const std::shared_ptr<Context> &context,
                  const schema::Layer &entry,
                  std::span<const void *const> weights) {
  const schema::Program &program = programOf(*context->executable, entry);
  if (weights.size() != program.weights()->size())
    return makeError("the layer has ", program.weights()->size(),
                     " weights, not ", weights.size());
  std::unique_ptr<Layer> layer(new Layer(context, program));
  for (uint32_t i = 0; i < weights.size(); ++i) {
    const schema::Weight &weight = *program.weights()->Get(i);
    MOE_TRY(checkWeightAddress(*context->device, weight,
                               entry.tensors()->Get(i)->string_view(),
                               weights[i]));
    Result<const void *> address = weights[i];
    if (weight.offloaded() && context->expertCache)
      address = layer->pin(
          i, {static_cast<const uint8_t *>(weights[i]), weightBytes(weight)},
          /*mayCopy=*/false);
    else if (const auto *packing = weight.packing();
             packing && packing->scattered())
      address = tabulateSlabs(*context->device, *packing, weights.subspan(i, 1),
                              packing->slabs(), layer->weightCopies);
    MOE_TRY(address);
    layer->weights.push_back(*address);
  }
  MOE_TRY(layer->joinCache(entry));
  return layer;
}
