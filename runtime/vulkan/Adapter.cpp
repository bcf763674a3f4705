#include "vulkan/Adapter.h"

#include <algorithm>
#include <map>

namespace moe::vulkan {

Features::Features(bool withCooperative) {
  v10.pNext = &v11;
  v11.pNext = &v12;
  v12.pNext = &v13;
  v13.pNext = withCooperative ? &cooperative : nullptr;
}

std::vector<std::pair<VkBool32 *, const char *>> Features::listNeeded() {
#define MOE_FEATURE(group, name)                                               \
  {                                                                            \
    &(group).name, #name                                                       \
  }
  return {MOE_FEATURE(v10.features, shaderInt16),
          MOE_FEATURE(v10.features, shaderInt64),
          MOE_FEATURE(v11, storageBuffer16BitAccess),
          MOE_FEATURE(v12, bufferDeviceAddress),
          MOE_FEATURE(v12, shaderInt8),
          MOE_FEATURE(v12, storageBuffer8BitAccess),
          MOE_FEATURE(v12, vulkanMemoryModel),
          MOE_FEATURE(v13, computeFullSubgroups),
          MOE_FEATURE(v13, shaderIntegerDotProduct),
          MOE_FEATURE(v13, subgroupSizeControl)};
#undef MOE_FEATURE
}

Adapter::Adapter(const Api &api, VkPhysicalDevice handle)
    : api(api), handle(handle) {
  api.vkGetPhysicalDeviceProperties(handle, &v10);
  if (v10.apiVersion < VK_API_VERSION_1_3)
    return;
  api.vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  extensions = enumerate<VkExtensionProperties>(
      api.vkEnumerateDeviceExtensionProperties, handle, nullptr);
  readProperties();
  readFeatures();
}

void Adapter::readProperties() {
  VkPhysicalDeviceExternalMemoryHostPropertiesEXT host{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
  auto read = [&](auto &part) {
    VkPhysicalDeviceProperties2 all{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &part};
    api.vkGetPhysicalDeviceProperties2(handle, &all);
  };
  read(v11);
  read(v12);
  read(v13);
  if (hasExtension(VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME))
    read(host);
  importAlignment = host.minImportedHostPointerAlignment;
}

void Adapter::readFeatures() {
  Features features(hasExtension(cooperativeExtension));
  api.vkGetPhysicalDeviceFeatures2(handle, &features.v10);
  for (auto [isSupported, name] : features.listNeeded())
    if (!*isSupported)
      missingFeature = name;
  if (!features.cooperative.isSupported || !features.v12.shaderFloat16 ||
      !api.listCooperativeProducts ||
      !(v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT))
    return;
  using Product = CooperativeProduct;
  for (const Product &product :
       enumerate<Product>(api.listCooperativeProducts, handle))
    if (product.left == Product::f16 && product.right == Product::f16 &&
        product.addend == Product::f32 && product.result == Product::f32 &&
        product.scope == Product::subgroupScope && !product.saturates)
      cooperativeShapes.push_back(
          {int(product.rows), int(product.columns), int(product.depth)});
}

Result<Adapter> Adapter::find(int ordinal) {
  Result<const Api *> own = Api::getOwn();
  MOE_TRY(own);
  std::multimap<std::pair<bool, bool>, Adapter> all;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(
           (*own)->vkEnumeratePhysicalDevices, (*own)->instance)) {
    Adapter adapter(**own, handle);
    all.emplace(std::pair(adapter.isCpu(), !adapter.isCard()), adapter);
  }
  if (ordinal < 0 || ordinal >= std::ssize(all))
    return makeError("there is no GPU ", ordinal, ": Vulkan finds ",
                     all.size());
  return std::next(all.begin(), ordinal)->second;
}

Result<Adapter> Adapter::of(const moe_vulkan_device &given) {
  Result<PFN_vkGetInstanceProcAddr> find =
      given.get_instance_proc_addr
          ? reinterpret_cast<PFN_vkGetInstanceProcAddr>(
                given.get_instance_proc_addr)
          : Api::openLoader();
  MOE_TRY(find);
  Result<Api> api = Api::of(static_cast<VkInstance>(given.instance), *find);
  MOE_TRY(api);
  Adapter adapter(*api, static_cast<VkPhysicalDevice>(given.physical_device));
  if (!given.cooperative_matrices)
    adapter.cooperativeShapes.clear();
  return adapter;
}

bool Adapter::hasExtension(std::string_view name) const {
  return std::ranges::any_of(extensions, [&](const auto &extension) {
    return extension.extensionName == name;
  });
}

uint32_t Adapter::chooseSubgroupSize(const Target &target) const {
  uint32_t lanes = target.warpSize;
  bool anyWillDo =
      target.matrix == Target::Matrix::Cooperative
          ? v13.minSubgroupSize == lanes && v13.maxSubgroupSize == lanes
          : v13.minSubgroupSize >= lanes;
  return anyWillDo ? 0 : lanes;
}

std::string Adapter::findLack(const Target &target) const {
  if (v10.apiVersion < VK_API_VERSION_1_3)
    return "Vulkan 1.3";
  if (missingFeature)
    return missingFeature;
  if (!v12.shaderSignedZeroInfNanPreserveFloat32)
    return "shaderSignedZeroInfNanPreserveFloat32";
  if (!(v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT))
    return "shuffles in subgroups";
  const VkPhysicalDeviceLimits &limits = v10.limits;
  uint32_t threads = std::min(limits.maxComputeWorkGroupInvocations,
                              limits.maxComputeWorkGroupSize[0]);
  if (uint32_t lanes = chooseSubgroupSize(target)) {
    if (lanes < v13.minSubgroupSize || lanes > v13.maxSubgroupSize ||
        !(v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT))
      return makeError("subgroups of ", lanes, " lanes").message;
    threads = std::min<uint64_t>(threads, uint64_t{lanes} *
                                              v13.maxComputeWorkgroupSubgroups);
  }
  if (threads < uint32_t(target.threadsPerBlock))
    return makeError("blocks of ", target.threadsPerBlock, " threads").message;
  if (limits.maxComputeSharedMemorySize < uint32_t(target.sharedBytesPerBlock))
    return makeError(target.sharedBytesPerBlock, " bytes of shared memory")
        .message;
  if (target.matrix == Target::Matrix::Cooperative &&
      !std::ranges::count(cooperativeShapes, target.cooperative))
    return "cooperative matrices of that shape";
  return "";
}

Status Adapter::checkRuns(const Target &target) const {
  if (std::string lack = findLack(target); !lack.empty())
    return makeError(target.name, " needs ", lack, ", which ", v10.deviceName,
                     " lacks");
  return {};
}

Result<const Target *> Adapter::findBestTarget() const {
  Result<const Target *> best = findTarget("vulkan");
  if (Status runs = checkRuns(**best); !runs)
    return makeError(runs.error().message, "; update its driver");
  // Intel can widen a subgroup, but each lane then has fewer registers.
  for (const Target &target : allTargets())
    if (target.isVulkan() && checkRuns(target) &&
        uint32_t(target.warpSize) <= v13.minSubgroupSize &&
        (!target.has(Target::FastIntegers) ||
         v13.integerDotProduct4x8BitPackedSignedAccelerated))
      best = &target;
  return best;
}

} // namespace moe::vulkan
