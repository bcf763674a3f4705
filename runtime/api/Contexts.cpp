#include "api/Boundary.h"
#include "moe/Runtime/GpuTarget.h"
#include "moe/Target/Target.h"
#include "vulkan/Adapter.h"

using namespace moe;
using namespace moe::runtime;

static const char *keepName(const Target &target) {
  static thread_local std::string name;
  return name.assign(target.name).c_str();
}

moe_status moe_device_target(moe_device device, int32_t gpu,
                             const char **target) {
  return withoutExceptions([&] {
    MOE_REQUIRE(target);
    *target = nullptr;
    MOE_CHECK(MOE_BAD_ARGUMENT, checkDeviceKind(device));
    Result<const Target *> found = findTarget("cpu");
    if (device != MOE_CPU) {
      Result<std::string> name = detectGpuTarget(gpu, device);
      auto forGpu = name ? findTargetForGpu(*name) : name.error();
      if (forGpu || device != MOE_ANY_DEVICE)
        found = forGpu;
    }
    MOE_CHECK(MOE_DEVICE_ERROR, found);
    *target = keepName(**found);
    return MOE_OK;
  });
}

static Status checkVulkanDevice(const moe_vulkan_device *given) {
  MOE_TRY(readStruct(given));
  if (!given->instance || !given->physical_device || !given->device ||
      !given->queue)
    return makeError("a handle of the Vulkan device is null");
  return {};
}

moe_status moe_vulkan_target(const moe_vulkan_device *device,
                             const char **target) {
  return withoutExceptions([&] {
    MOE_REQUIRE(target);
    *target = nullptr;
    MOE_REQUIRE(device);
    MOE_CHECK(MOE_BAD_ARGUMENT, checkVulkanDevice(device));
    Result<vulkan::Adapter> adapter = vulkan::Adapter::of(*device);
    MOE_CHECK(MOE_DEVICE_ERROR, adapter);
    Result<const Target *> best = adapter->findBestTarget();
    MOE_CHECK(MOE_DEVICE_ERROR, best);
    *target = keepName(**best);
    return MOE_OK;
  });
}

moe_status moe_context_create(const moe_artifact *artifact,
                              const moe_context_options *options,
                              moe_context **context) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    *context = nullptr;
    MOE_REQUIRE(artifact);
    auto chosen = options ? readStruct(options) : moe_context_options{};
    MOE_CHECK(MOE_BAD_ARGUMENT, chosen);
    MOE_CHECK(MOE_BAD_ARGUMENT, checkOptions(*chosen, **artifact->artifact));
    if (chosen->vulkan)
      MOE_CHECK(MOE_BAD_ARGUMENT, checkVulkanDevice(chosen->vulkan));
    const moe_context *other = chosen->expert_cache_of;
    if (other && !other->context->expertCache)
      return fail(MOE_BAD_ARGUMENT, "the context in expert_cache_of has no "
                                    "cache of experts");
    auto created =
        Context::create(artifact->artifact, artifact->executables, *chosen,
                        other ? other->context->expertCache : nullptr);
    MOE_CHECK(MOE_DEVICE_ERROR, created);
    *context = new moe_context{*created};
    return MOE_OK;
  });
}

void moe_context_release(moe_context *context) { delete context; }

moe_status moe_context_artifact(const moe_context *context,
                                moe_artifact **artifact) {
  return withoutExceptions([&] {
    MOE_REQUIRE(artifact);
    *artifact = nullptr;
    MOE_REQUIRE(context);
    *artifact = new moe_artifact(context->context->artifact,
                                 context->context->executable);
    return MOE_OK;
  });
}

moe_status moe_context_expert_cache(moe_context *context,
                                    moe_expert_cache_info *info) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    MOE_REQUIRE(info);
    const auto &cache = context->context->expertCache;
    auto described = cache ? cache->describe() : moe_expert_cache_info{};
    MOE_CHECK(MOE_DEVICE_ERROR, described);
    MOE_CHECK(MOE_BAD_ARGUMENT, writeStruct(info, *described));
    return MOE_OK;
  });
}

moe_status moe_context_set_expert_cache(moe_context *context,
                                        const moe_context_options *options) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    MOE_REQUIRE(options);
    auto chosen = readStruct(options);
    MOE_CHECK(MOE_BAD_ARGUMENT, chosen);
    MOE_CHECK(MOE_BAD_ARGUMENT,
              checkOptions(*chosen, **context->context->artifact));
    if (const auto &cache = context->context->expertCache)
      MOE_CHECK(MOE_DEVICE_ERROR, cache->configure(*chosen));
    return MOE_OK;
  });
}

void moe_context_help(moe_context *context) {
  if (context && context->context->expertCache)
    if (HostWorker *worker = context->context->expertCache->getWorker())
      worker->help();
}

moe_status moe_memory_allocate(moe_context *context, uint64_t bytes,
                               void **memory) {
  return withoutExceptions([&] {
    MOE_REQUIRE(memory);
    *memory = nullptr;
    MOE_REQUIRE(context);
    auto allocated = context->context->device->allocate(bytes);
    MOE_CHECK(MOE_DEVICE_ERROR, allocated);
    *memory = allocated->release();
    return MOE_OK;
  });
}

void moe_memory_free(moe_context *context, void *memory) {
  if (context && memory)
    context->context->device->release(memory);
}

moe_status moe_memory_write(moe_context *context, void *memory,
                            const void *host, uint64_t bytes) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    if (bytes) {
      MOE_REQUIRE(memory);
      MOE_REQUIRE(host);
    }
    MOE_CHECK(MOE_DEVICE_ERROR,
              context->context->device->write(memory, host, bytes));
    return MOE_OK;
  });
}

moe_status moe_memory_read(moe_context *context, void *host, const void *memory,
                           uint64_t bytes) {
  return withoutExceptions([&] {
    MOE_REQUIRE(context);
    if (bytes) {
      MOE_REQUIRE(memory);
      MOE_REQUIRE(host);
    }
    MOE_CHECK(MOE_DEVICE_ERROR,
              context->context->device->read(host, memory, bytes));
    return MOE_OK;
  });
}
