// A logical device, which all of the contexts on it share, so that an address
// is valid in each.

#ifndef MOE_RUNTIME_VULKAN_GPU_H
#define MOE_RUNTIME_VULKAN_GPU_H

#include "core/Fork.h"
#include "moe/moert.h"
#include "vulkan/Adapter.h"

#include <array>
#include <atomic>
#include <memory>
#include <mutex>

namespace moe::vulkan {

class Gpu {
public:
  /// The caller's `vulkan`, else the one with the ordinal `gpu`.
  static Result<std::shared_ptr<Gpu>> open(const moe_context_options &options);
  explicit Gpu(const Adapter &adapter) : adapter(adapter), api(adapter.api) {}
  Gpu(const Gpu &) = delete;
  ~Gpu();

  /// A driver's threads and locks do not survive a fork.
  bool isInherited() const { return generation != runtime::forkGeneration; }
  /// The first failure of its queue stays.
  Status checkAlive() const;

  /// Calls `record` with the default stream's command buffer. That is submitted
  /// when it is full, or by `finish`.
  template <typename Record>
  Status enqueue(Record record) {
    MOE_TRY(checkAlive());
    std::lock_guard lock(mutex);
    MOE_TRY(beginBatch());
    record(batches[current].commands);
    return ++batches[current].launches < launchesInBatch ? Status() : submit();
  }
  /// Waits for the default stream, whose writes the host then sees.
  Status finish();

  Adapter adapter;
  const Api api;
  VkDevice device = nullptr;
  /// Zero unless the device is moec's own, and can import host memory.
  uint64_t importAlignment = 0;

private:
  struct Batch {
    VkCommandBuffer commands = nullptr;
    VkFence done = nullptr;
    int launches = 0;
    bool isSubmitted = false;
  };
  static constexpr int launchesInBatch = 64;

  Status create();
  Status prepareQueue(uint32_t family);
  Status beginBatch();
  Status submit();
  Status await(Batch &batch);
  Status remember(VkResult result, const char *action);

  unsigned generation = runtime::forkGeneration;
  bool ownsDevice = false;
  VkQueue queue = nullptr;
  VkCommandPool pool = nullptr;
  std::mutex mutex;
  /// As with CUDA, a launch waits only if this many are under way.
  std::array<Batch, 16> batches;
  size_t current = 0;
  std::atomic<VkResult> failure = VK_SUCCESS;
};

/// Makes what earlier commands wrote visible to a later stage.
void awaitWrites(const Api &api, VkCommandBuffer commands,
                 VkPipelineStageFlags stage, VkAccessFlags accesses);

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_GPU_H
