#ifndef MOE_RUNTIME_VULKAN_PIPELINES_H
#define MOE_RUNTIME_VULKAN_PIPELINES_H

#include "moe/Artifact/Spirv.h"
#include "vulkan/Gpu.h"

namespace moe::vulkan {

/// An executable's kernels, compiled for a device.
class Pipelines {
public:
  explicit Pipelines(Gpu &gpu) : gpu(gpu) {}
  Pipelines(const Pipelines &) = delete;
  ~Pipelines();

  Status add(Words module, const char *name, uint32_t threads,
             const Target &target);
  /// After all earlier dispatches and transfers.
  void record(VkCommandBuffer commands, uint32_t kernel,
              const Parameters &parameters) const;

private:
  Status createLayout();

  Gpu &gpu;
  VkPipelineLayout layout = nullptr;
  std::vector<VkPipeline> pipelines;
};

} // namespace moe::vulkan

#endif // MOE_RUNTIME_VULKAN_PIPELINES_H
