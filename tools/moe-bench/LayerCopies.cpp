#include "LayerCopies.h"

#include "RandomWeights.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;

/// Some twenty times a Hopper card's L2, and several times a server's L3.
constexpr uint64_t rotatedBytes = 1 << 30;

using Storage = std::vector<std::vector<uint8_t>>;

static HostWeights own(Storage storage) {
  auto owner = std::make_shared<Storage>(std::move(storage));
  HostWeights weights{{}, owner};
  for (const std::vector<uint8_t> &bytes : *owner)
    weights.data.emplace_back(bytes.data(), bytes.size());
  return weights;
}

static Result<HostWeights> inventWeights(const schema::Program &program) {
  std::mt19937_64 random(program.weights()->size());
  Storage storage;
  for (const schema::Weight *weight : *program.weights()) {
    if (weight->format()->string_view() == "i32")
      return makeError("this layer routes by a table; give --weights MODEL");
    const auto &shape = *weight->shape();
    storage.push_back(
        randomWeights(*storageFormat(*weight), weightBytes(*weight),
                      shape.size() ? shape[shape.size() - 1] : 1, random));
  }
  return own(std::move(storage));
}

static Result<HostWeights> duplicate(const HostWeights &source) {
  Storage storage;
  std::vector<uint8_t> scratch;
  for (const TensorData &data : source.data) {
    Result<const uint8_t *> bytes = data.read(0, data.size(), scratch);
    MOE_TRY(bytes);
    storage.emplace_back(*bytes, *bytes + data.size());
  }
  return own(std::move(storage));
}

Result<HostWeights> bench::loadWeights(const Context &context,
                                       const schema::Layer &entry,
                                       const std::string &path) {
  if (path.empty())
    return inventWeights(programOf(*context.executable, entry));
  auto model = Model::open(path);
  MOE_TRY(model);
  MOE_TRY(checkSameBlock(**context.artifact, entry.index(), **model));
  return findWeights(*context.executable, entry, std::move(*model));
}

uint32_t bench::LayerCopies::count(const schema::Program &program) {
  uint64_t layerBytes = 1;
  for (const schema::Weight *weight : *program.weights())
    layerBytes += weightBytes(*weight);
  return std::min<uint64_t>((rotatedBytes + layerBytes - 1) / layerBytes,
                            maxCalls);
}

Result<bench::LayerCopies>
bench::LayerCopies::bind(const std::shared_ptr<Context> &context,
                         const schema::Layer &entry,
                         const std::string &modelPath) {
  const schema::Program &program = programOf(*context->executable, entry);
  Result<HostWeights> weights = loadWeights(*context, entry, modelPath);
  MOE_TRY(weights);
  LayerCopies copies{context->device.get(), deviceKindOf(*context->executable),
                     &program};
  while (copies.layers.size() < count(program)) {
    // The host reads weights in place, so binding them again copies nothing.
    if (copies.device->isHost() && !copies.layers.empty())
      weights = duplicate(*weights);
    MOE_TRY(weights);
    auto layer = Layer::bind(context, entry, *weights);
    MOE_TRY(layer);
    copies.layers.push_back(std::move(*layer));
  }
  return copies;
}
