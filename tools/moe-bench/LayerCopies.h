#ifndef MOE_TOOLS_BENCH_LAYERCOPIES_H
#define MOE_TOOLS_BENCH_LAYERCOPIES_H

#include "core/Layer.h"

namespace moe::bench {

/// The most layer calls that one sample makes.
constexpr uint32_t maxCalls = 32;

/// With no `modelPath` they are random.
Result<runtime::HostWeights> loadWeights(const runtime::Context &context,
                                         const schema::Layer &entry,
                                         const std::string &modelPath);

/// One layer, bound often enough that its copies overflow the device's caches.
struct LayerCopies {
  static uint32_t count(const schema::Program &program);
  static Result<LayerCopies>
  bind(const std::shared_ptr<runtime::Context> &context,
       const schema::Layer &entry, const std::string &modelPath);

  runtime::Device *device = nullptr;
  moe_device kind;
  const schema::Program *program = nullptr;
  std::vector<std::shared_ptr<runtime::Layer>> layers;
};

} // namespace moe::bench

#endif // MOE_TOOLS_BENCH_LAYERCOPIES_H
