// What a GPU's offloaded layers share, in one context or in several: the memory
// of the cache, which their kernels run, the link, and the CPU's worker.

#ifndef MOE_RUNTIME_CORE_EXPERTCACHE_H
#define MOE_RUNTIME_CORE_EXPERTCACHE_H

#include "core/CacheShape.h"
#include "core/Device.h"
#include "core/HostWorker.h"

namespace moe::runtime {

struct Context;

class ExpertCache {
public:
  /// It has no memory until it serves a context.
  static Result<std::shared_ptr<ExpertCache>>
  create(std::shared_ptr<Device> device, const moe_context_options &options);

  /// Makes room for the context's experts.
  Status serve(const Context &context, int32_t gpu);
  /// As moe_context_set_expert_cache does.
  Status configure(const moe_context_options &wanted);
  /// Starts the worker, or lets its mailbox grow. Null if the CPU cannot help.
  HostWorker *enlistWorker(const schema::Executable &executable);

  struct History {
    int32_t firstKey = 0;
    Device::Memory memory;
  };
  Result<History> addLayer(const schema::Cache &needs, bool isShared);
  Status checkRoom(const schema::Program &program, uint32_t tokens) const;
  /// Of the directory, the slots, the forecast or the mailbox.
  void *getAddress(schema::Space space) const;
  Link &getLink() const { return *link; }
  HostWorker *getWorker() const { return worker.get(); }
  /// Follows the work on the default stream, and waits.
  Result<moe_expert_cache_info> describe() const;

private:
  Status reshape();
  Result<float> measureLink();

  /// The executables and the device point into these.
  std::vector<std::shared_ptr<const Artifact>> artifacts;
  std::vector<const schema::Executable *> executables;
  std::shared_ptr<Device> device;
  std::unique_ptr<Link> link;
  moe_context_options options{};
  uint32_t maxTokens = 0;
  int64_t nextKey = 1;

  uint64_t mailboxBytes = 0;
  /// Freeing what follows waits for the launches, which may wait for this.
  std::unique_ptr<HostWorker, HostWorker::Deleter> worker;
  CacheShape shape;
  void *callersSlots = nullptr;
  Device::Memory directory, slots, forecast;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_EXPERTCACHE_H
