#include "LayerCopies.h"

#include "RandomWeights.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;

/// Some twenty times a Hopper card's L2, and several times a server's L3.
constexpr uint64_t rotatedBytes = 1 << 30;

/// `makeBytes` gives the data of a weight, from it and its position.
template <typename MakeBytes>
static HostWeights ownedWeights(const schema::Program &program,
                                MakeBytes makeBytes) {
  auto storage = std::make_shared<std::vector<std::vector<uint8_t>>>();
  HostWeights weights{{}, storage};
  for (const schema::Weight *weight : *program.weights()) {
    storage->push_back(makeBytes(*weight, storage->size()));
    weights.data.push_back(storage->back().data());
  }
  return weights;
}

static Result<HostWeights> inventWeights(const schema::Program &program) {
  for (const schema::Weight *weight : *program.weights())
    if (weight->format()->string_view() == "i32")
      return makeError("this layer routes by a table; give --weights MODEL");
  std::mt19937_64 random(program.weights()->size());
  return ownedWeights(program, [&](const schema::Weight &weight, size_t) {
    const auto &shape = *weight.shape();
    return randomWeights(*storageFormat(weight), weightBytes(weight),
                         shape.size() ? shape[shape.size() - 1] : 1, random);
  });
}

static HostWeights duplicate(const schema::Program &program,
                             const HostWeights &source) {
  return ownedWeights(program, [&](const schema::Weight &weight, size_t i) {
    const auto *data = static_cast<const uint8_t *>(source.data[i]);
    return std::vector<uint8_t>(data, data + weightBytes(weight));
  });
}

static Result<HostWeights> readWeights(const Context &context,
                                       const schema::Layer &entry,
                                       const std::string &path) {
  auto model = Model::open(path);
  MOE_TRY(model);
  MOE_TRY(checkArchitecture(**context.artifact, **model));
  return findWeights(*context.executable, entry, std::move(*model));
}

Result<bench::LayerCopies>
bench::LayerCopies::bind(const std::shared_ptr<Context> &context,
                         const schema::Layer &entry,
                         const std::string &modelPath) {
  const schema::Program &program =
      *context->executable->programs()->Get(entry.program());
  Result<HostWeights> weights = modelPath.empty()
                                    ? inventWeights(program)
                                    : readWeights(*context, entry, modelPath);
  MOE_TRY(weights);
  uint64_t layerBytes = 0;
  for (const schema::Weight *weight : *program.weights())
    layerBytes += weightBytes(*weight);

  LayerCopies copies{context->device.get(), &program};
  while (copies.layers.size() < maxCalls &&
         copies.layers.size() * layerBytes < rotatedBytes) {
    // The host reads weights in place, so binding them again copies nothing.
    if (copies.device->isHost() && !copies.layers.empty())
      weights = duplicate(program, *weights);
    auto layer = Layer::bind(context, entry, *weights);
    MOE_TRY(layer);
    copies.layers.push_back(std::move(*layer));
  }
  return copies;
}
