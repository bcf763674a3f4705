// The memory of a GPU's cache of experts. The artifact's kernels run it.

#ifndef MOE_RUNTIME_CORE_EXPERTCACHE_H
#define MOE_RUNTIME_CORE_EXPERTCACHE_H

#include "core/Device.h"
#include "moe/moert.h"

namespace moe::runtime {

/// One of the program's offloaded weights, or null.
const schema::Weight *findOffloaded(const schema::Program &program);
bool offloads(const schema::Executable &executable);
Status checkCacheOptions(const moe_context_options &options,
                         const schema::Artifact &artifact);

/// An executable's cache, as these options size it. For the CPU, which has
/// none, it is one of experts as the file holds them.
struct CacheShape {
  CacheShape(const schema::Executable &executable,
             const moe_context_options &options, uint32_t maxTokens);

  /// The largest expert's.
  uint64_t slotBytes = 0;
  uint64_t entryBytes = 0;
  uint64_t keptSlots = 0;
  /// No fewer than one run needs.
  uint64_t allSlots = 0;
};

class ExpertCache {
public:
  static Result<std::unique_ptr<ExpertCache>> create(Device &device,
                                                     const CacheShape &shape);

  /// The history of a layer that is being bound.
  Result<Device::Memory> addLayer(const schema::Cache &needs);
  /// Follows the work on the default stream, and waits.
  Result<moe_expert_cache_info> describe() const;

  Device::Memory directory;
  Device::Memory slots;

private:
  ExpertCache(Device &device, const CacheShape &shape)
      : device(device), shape(shape) {}

  Device &device;
  CacheShape shape;
  int64_t nextKey = 1;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_EXPERTCACHE_H
