// Places a layer's weights on its device.

#include "core/Layer.h"
#include "core/Loader.h"
#include "moe/Model/FileText.h"

using namespace moe;
using namespace moe::runtime;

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
    auto copy = loader.load(*weights[i], data);
    if (!copy)
      return makeError("cannot load ",
                       printable(entry.tensors()->Get(i)->string_view()), ": ",
                       copy.error().message);
    layer->weights.push_back(copy->get());
    layer->weightCopies.push_back(std::move(*copy));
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
  std::unique_ptr<Layer> layer(new Layer(context, program));
  layer->weights.assign(weights.begin(), weights.end());
  return layer;
}
