#ifndef MOE_RUNTIME_CORE_LAYER_H
#define MOE_RUNTIME_CORE_LAYER_H

#include "core/Context.h"
#include "core/HostWeights.h"

#include <limits>

namespace moe::runtime {

/// One block's program, with its weights where the kernels read them.
class Layer {
public:
  static Result<std::unique_ptr<Layer>>
  bind(const std::shared_ptr<Context> &context, const schema::Layer &entry,
       const HostWeights &source);
  /// Reads the caller's weights, which are in their final form and place.
  static Result<std::unique_ptr<Layer>>
  bindPacked(const std::shared_ptr<Context> &context,
             const schema::Layer &entry, std::span<const void *const> weights);

  Layer(const Layer &) = delete;
  ~Layer();

  /// Says why `enqueue` may not take these arguments.
  Status check(const moe_run_args &args) const;
  /// Stopping each chunk after `maxLaunches` serves to time the launches.
  Status enqueue(const moe_run_args &args,
                 uint32_t maxLaunches = std::numeric_limits<uint32_t>::max());

private:
  Layer(std::shared_ptr<Context> context, const schema::Program &program)
      : context(std::move(context)), program(program) {}

  Result<const void *> pin(uint32_t position, const TensorData &data,
                           bool mayCopy);
  /// Follows the placing of the weights.
  Status joinCache(const schema::Layer &entry);
  Status bindHost(const schema::Layer &hostEntry);

  Status enqueueChunk(const moe_run_args &args, uint32_t firstToken,
                      uint32_t maxLaunches);
  Status launch(const schema::Launch &launch, const schema::Variant &variant,
                const moe_run_args &args, uint32_t firstToken, void *stream);
  std::byte *workspaceOf(const moe_run_args &args) const;
  std::byte *outputAddress(const moe_run_args &args, uint32_t output,
                           uint32_t firstToken) const;

  std::shared_ptr<Context> context;
  const schema::Program &program;
  std::vector<const void *> weights;
  std::vector<Device::Memory> weightCopies;
  /// Keeps alive the weights that are read in place.
  std::shared_ptr<const void> weightOwner;
  /// By their positions.
  std::map<uint32_t, Mapped> pinnedWeights;
  /// Null unless the CPU computes some misses.
  std::unique_ptr<Layer> host;
  ExpertCache::History history;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_LAYER_H
