#include "vulkan/Gpu.h"

#include <algorithm>
#include <map>

namespace moe::vulkan {

Result<std::shared_ptr<Gpu>> Gpu::open(const moe_context_options &options) {
  const moe_vulkan_device *given = options.vulkan;
  Result<Adapter> adapter =
      given ? Adapter::of(*given) : Adapter::find(options.gpu);
  MOE_TRY(adapter);
  MOE_TRY(adapter->findBestTarget());
  // Never destroyed: a program may release its contexts while it exits.
  static auto &opened = *new std::map<void *, std::weak_ptr<Gpu>>;
  static auto &opening = *new std::mutex;
  std::lock_guard lock(opening);
  std::weak_ptr<Gpu> &known = opened[given ? given->queue : adapter->handle];
  if (std::shared_ptr<Gpu> gpu = known.lock(); gpu && gpu->checkAlive())
    return gpu;
  auto gpu = std::make_shared<Gpu>(*adapter);
  if (given) {
    gpu->device = static_cast<VkDevice>(given->device);
    gpu->queue = static_cast<VkQueue>(given->queue);
  }
  MOE_TRY(given ? gpu->prepareQueue(given->queue_family) : gpu->create());
  known = gpu;
  return gpu;
}

Status Gpu::create() {
  auto families = enumerate<VkQueueFamilyProperties>(
      api.vkGetPhysicalDeviceQueueFamilyProperties, adapter.handle);
  // One that draws nothing does not stall the desktop.
  auto best = std::ranges::max_element(families, {}, [](const auto &family) {
    return std::pair(bool(family.queueFlags & VK_QUEUE_COMPUTE_BIT),
                     !(family.queueFlags & VK_QUEUE_GRAPHICS_BIT));
  });
  uint32_t family = best - families.begin();
  float priority = 1;
  VkDeviceQueueCreateInfo queues{.sType =
                                     VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                 .queueFamilyIndex = family,
                                 .queueCount = 1,
                                 .pQueuePriorities = &priority};

  bool cooperates = !adapter.cooperativeShapes.empty();
  Features features(cooperates);
  for (auto [feature, name] : features.listNeeded())
    *feature = VK_TRUE;
  features.cooperative.isSupported = features.v12.shaderFloat16 = cooperates;
  std::vector<const char *> extensions;
  if (cooperates)
    extensions.push_back(cooperativeExtension);
  importAlignment = api.describeHostMemory ? adapter.importAlignment : 0;
  if (importAlignment)
    extensions.push_back(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME);
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = &features.v10,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queues,
                          .enabledExtensionCount = uint32_t(extensions.size()),
                          .ppEnabledExtensionNames = extensions.data()};
  MOE_TRY(check(api.vkCreateDevice(adapter.handle, &info, nullptr, &device),
                "open the GPU"));
  ownsDevice = true;
  api.vkGetDeviceQueue(device, family, 0, &queue);
  return prepareQueue(family);
}

Status Gpu::prepareQueue(uint32_t family) {
  const char *action = "prepare the GPU's queue";
  VkCommandPoolCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
      .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
      .queueFamilyIndex = family};
  MOE_TRY(
      check(api.vkCreateCommandPool(device, &info, nullptr, &pool), action));
  for (Batch &batch : batches) {
    VkCommandBufferAllocateInfo one{
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool,
        .commandBufferCount = 1};
    MOE_TRY(check(api.vkAllocateCommandBuffers(device, &one, &batch.commands),
                  action));
    VkFenceCreateInfo fence{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    MOE_TRY(
        check(api.vkCreateFence(device, &fence, nullptr, &batch.done), action));
  }
  return {};
}

Gpu::~Gpu() {
  if (!device || isInherited())
    return;
  (void)finish();
  for (Batch &batch : batches)
    api.vkDestroyFence(device, batch.done, nullptr);
  api.vkDestroyCommandPool(device, pool, nullptr);
  if (ownsDevice)
    api.vkDestroyDevice(device, nullptr);
}

Status Gpu::checkAlive() const {
  if (isInherited())
    return makeError("cannot use the GPU: ", runtime::inheritedReason);
  return check(failure, "use the GPU");
}

Status Gpu::remember(VkResult result, const char *action) {
  if (result < VK_SUCCESS)
    failure = result;
  return check(result, action);
}

Status Gpu::beginBatch() {
  Batch &batch = batches[current];
  if (batch.launches)
    return {};
  MOE_TRY(await(batch));
  VkCommandBufferBeginInfo info{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  return remember(api.vkBeginCommandBuffer(batch.commands, &info),
                  "record the GPU's work");
}

Status Gpu::submit() {
  Batch &batch = batches[current];
  if (!std::exchange(batch.launches, 0))
    return {};
  current = (current + 1) % batches.size();
  awaitWrites(api, batch.commands, VK_PIPELINE_STAGE_HOST_BIT,
              VK_ACCESS_HOST_READ_BIT);
  MOE_TRY(remember(api.vkEndCommandBuffer(batch.commands),
                   "record the GPU's work"));
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .commandBufferCount = 1,
                    .pCommandBuffers = &batch.commands};
  MOE_TRY(remember(api.vkQueueSubmit(queue, 1, &info, batch.done),
                   "start the work on the GPU"));
  batch.isSubmitted = true;
  return {};
}

Status Gpu::await(Batch &batch) {
  if (!std::exchange(batch.isSubmitted, false))
    return {};
  const char *action = "finish the work on the GPU";
  MOE_TRY(
      remember(api.vkWaitForFences(device, 1, &batch.done, VK_TRUE, UINT64_MAX),
               action));
  return remember(api.vkResetFences(device, 1, &batch.done), action);
}

Status Gpu::finish() {
  if (isInherited())
    return checkAlive();
  std::lock_guard lock(mutex);
  Status status = failure ? checkAlive() : submit();
  // Also after a failure, since memory may be freed next.
  for (Batch &batch : batches)
    if (Status waited = await(batch); status)
      status = waited;
  return status;
}

void awaitWrites(const Api &api, VkCommandBuffer commands,
                 VkPipelineStageFlags stage, VkAccessFlags accesses) {
  VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                          .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT |
                                           VK_ACCESS_TRANSFER_WRITE_BIT,
                          .dstAccessMask = accesses};
  api.vkCmdPipelineBarrier(commands,
                           VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT |
                               VK_PIPELINE_STAGE_TRANSFER_BIT,
                           stage, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

} // namespace moe::vulkan
