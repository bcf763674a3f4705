#include "cuda/Api.h"

#include "moe/Runtime/GpuTarget.h"

#include <dlfcn.h>

using namespace moe;
using cuda::Api;

static Result<Api> loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return makeError("no NVIDIA driver is installed (", dlerror(), ")");
  Api api;
#define MOE_LOAD(member, symbol, ...)                                          \
  api.member =                                                                 \
      reinterpret_cast<decltype(api.member)>(dlsym(library, #symbol));         \
  if (!api.member)                                                             \
    return makeError("the NVIDIA driver lacks " #symbol "; update it");
  MOE_CUDA_FUNCTIONS(MOE_LOAD)
#undef MOE_LOAD
  MOE_TRY(api.check(api.init(0), "start the NVIDIA driver"));
  return api;
}

const Result<Api> &Api::get() {
  static const Result<Api> api = loadDriver();
  return api;
}

Status Api::check(int result, const char *action, const char *subject) const {
  if (result == 0)
    return {};
  const char *name = nullptr;
  const char *reason = nullptr;
  if (getErrorName(result, &name) != 0 || getErrorString(result, &reason) != 0)
    return makeError("cannot ", action, subject, ": CUDA error ", result);
  return makeError("cannot ", action, subject, ": ", reason, " (", name, ")");
}

Result<std::string> moe::detectGpuTarget(int ordinal) {
  const Result<Api> &api = Api::get();
  MOE_TRY(api);
  int count = 0;
  MOE_TRY(api->check(api->deviceGetCount(&count), "count the GPUs"));
  if (ordinal < 0 || ordinal >= count)
    return makeError("there is no GPU ", ordinal, ": this machine has ", count);
  int device = 0;
  int major = 0;
  int minor = 0;
  const char *action = "query the GPU";
  MOE_TRY(api->check(api->deviceGet(&device, ordinal), action));
  MOE_TRY(api->check(
      api->deviceGetAttribute(&major, cuda::capabilityMajorAttribute, device),
      action));
  MOE_TRY(api->check(
      api->deviceGetAttribute(&minor, cuda::capabilityMinorAttribute, device),
      action));
  // Hopper's wgmma exists only in the architecture-specific target.
  return "sm_" + std::to_string(major * 10 + minor) + (major == 9 ? "a" : "");
}
