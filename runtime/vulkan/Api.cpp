#include "vulkan/Api.h"

#include "core/Fork.h"
#include "gpu/Library.h"

#include <array>
#include <dlfcn.h>

using namespace moe;
using vulkan::Api;

Result<PFN_vkGetInstanceProcAddr> Api::openLoader() {
  constexpr std::array names = {"libvulkan.so.1"};
  Result<void *> library = gpu::openLibrary(names);
  if (!library)
    return makeError("Vulkan's loader does not load (", library.error().message,
                     ")");
  void *find = *library ? dlsym(*library, "vkGetInstanceProcAddr") : nullptr;
  if (!find)
    return makeError("Vulkan is not installed (no libvulkan.so.1 is on the "
                     "library path)");
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(find);
}

Result<Api> Api::of(VkInstance instance, PFN_vkGetInstanceProcAddr find) {
  Api api{instance};
  auto load = [&]<typename Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(find(instance, name));
    return function != nullptr;
  };
#define MOE_LOAD(name)                                                         \
  if (!load(api.vk##name, "vk" #name))                                         \
    return makeError("Vulkan's loader lacks vk" #name "; update it");
  MOE_VULKAN_FUNCTIONS(MOE_LOAD)
#undef MOE_LOAD
  load(api.listCooperativeProducts,
       "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  load(api.describeHostMemory, "vkGetMemoryHostPointerPropertiesEXT");
  return api;
}

static Result<const Api *> createInstance() {
  Result<PFN_vkGetInstanceProcAddr> find = Api::openLoader();
  MOE_TRY(find);
  auto create = reinterpret_cast<PFN_vkCreateInstance>(
      (*find)(nullptr, "vkCreateInstance"));
  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .pEngineName = "moec",
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  VkInstance instance = nullptr;
  MOE_TRY(vulkan::check(create(&info, nullptr, &instance), "start Vulkan"));
  static const Result<Api> api = Api::of(instance, *find);
  MOE_TRY(api);
  return &*api;
}

Result<const Api *> Api::getOwn() {
  return runtime::loadOnce<const Api *, createInstance>();
}

static std::string describe(VkResult result) {
  switch (result) {
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    return "the GPU is out of memory";
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    return "the host is out of memory";
  case VK_ERROR_DEVICE_LOST:
    return "the GPU is lost, as after a reset; release its contexts, and "
           "create them again";
  case VK_ERROR_INCOMPATIBLE_DRIVER:
  case VK_ERROR_INITIALIZATION_FAILED:
    return "no Vulkan driver works; install one for your GPU, such as Mesa's";
  default:
    return "Vulkan error " + std::to_string(result);
  }
}

Status vulkan::check(VkResult result, const char *action, const char *subject) {
  if (result >= VK_SUCCESS)
    return {};
  return makeError("cannot ", action, subject, ": ", describe(result));
}
