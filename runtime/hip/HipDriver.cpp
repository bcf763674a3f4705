#include "gpu/Driver.h"
#include "gpu/Library.h"
#include "hip/Api.h"

#include <array>
#include <cstdlib>

using namespace moe;
using namespace moe::gpu;
using namespace moe::hip;

static Result<void *> openHip() {
  constexpr std::array names = {"libamdhip64.so.7", "libamdhip64.so.6",
                                "libamdhip64.so.5", "libamdhip64.so"};
  const char *root = secure_getenv("ROCM_PATH");
  std::string rocm = std::string(root && *root ? root : "/opt/rocm") + "/lib";
  Result<void *> library = openLibrary(names, rocm);
  if (!library)
    return makeError("ROCm's HIP library does not load (",
                     library.error().message, ")");
  if (!*library)
    return makeError("ROCm is not installed (no libamdhip64 is on the library "
                     "path or in ",
                     rocm, ")");
  return library;
}

namespace {

class HipDriver final : public Driver, hip::Api {
public:
  Status load() {
    Result<void *> library = openHip();
    MOE_TRY(library);
#define MOE_LOAD(member, symbol, ...)                                          \
  if (!findSymbol(*library, #symbol, member))                                  \
    return makeError("the HIP library lacks " #symbol "; update ROCm");
#define MOE_LOAD_COMMON(member, cudaSymbol, symbol, ...)                       \
  MOE_LOAD(member, symbol, )
    MOE_GPU_FUNCTIONS(MOE_LOAD_COMMON)
    MOE_HIP_FUNCTIONS(MOE_LOAD)
#undef MOE_LOAD_COMMON
#undef MOE_LOAD
    for (const PropertiesLayout &candidate : {rocm6Properties, rocm5Properties})
      if (findSymbol(*library, candidate.function, getProperties)) {
        layout = candidate;
        return start();
      }
    return makeError("the HIP library lacks hipGetDeviceProperties");
  }

  Result<std::string> findArchitecture(int ordinal) const override {
    MOE_TRY(checkVersion());
    alignas(8) std::array<char, rocm6Properties.bytes> properties{};
    MOE_TRY(check(getProperties(properties.data(), ordinal), "query the GPU"));
    std::string name(&properties[layout.architectureOffset], architectureBytes);
    // The code suits any mode that follows, as in "gfx90a:sramecc+:xnack-".
    return name.substr(0, name.find_first_of(std::string_view(":\0", 2)));
  }

  int countMultiprocessors(int *count, int device) const override {
    return deviceGetAttribute(count, multiprocessorCountAttribute, device);
  }

  // HIP has no contexts to hold: each thread only has a current device.
  int retain(Binding &binding) const override { return 0; }
  void release(const Binding &binding) const override {}
  int enter(const Binding &binding, Binding &previous) const override {
    if (int code = getDevice(&previous.ordinal))
      return code;
    return previous.ordinal == binding.ordinal ? 0 : setDevice(binding.ordinal);
  }
  void leave(const Binding &binding, Binding &previous) const override {
    if (previous.ordinal != binding.ordinal)
      setDevice(previous.ordinal);
  }

  /// A kernel may use all of the LDS without asking.
  int allowSharedBytes(Function *function, int bytes) const override {
    return 0;
  }

  int launch(const Launch &launch) const override {
    return moduleLaunchKernel(launch.function, launch.blocks, 1, 1,
                              launch.threads, 1, 1, launch.sharedBytes,
                              launch.stream, launch.parameters, nullptr);
  }

  /// hipStreamWaitValue32 takes only signal memory.
  int awaitZero(Stream *stream, const void *word) const override {
    return notSupportedError;
  }

private:
  Status start() const {
    // With no GPU, hipInit says only that some device is invalid.
    int count = 0;
    if (deviceGetCount(&count) == noDeviceError) {
      getLastError();
      return makeError("HIP finds no AMD GPU (it needs the amdgpu driver, and "
                       "access to /dev/kfd)");
    }
    return check(init(0), "start HIP");
  }

  Status checkVersion() const {
    int version = 0;
    MOE_TRY(check(runtimeGetVersion(&version), "ask for HIP's version"));
    if (version < oldestVersion)
      return makeError(
          "HIP ", version / majorStep, ".", version % majorStep / minorStep,
          " cannot load code objects of version 5; install ROCm 5.3 or later");
    return {};
  }

  std::string describeFailure(int code) const override {
    // Since ROCm 7 an error stays until it is read, and the caller's next check
    // would take it for its own.
    getLastError();
    const char *name = getErrorName(code);
    const char *reason = getErrorString(code);
    if (!name || !reason)
      return "HIP error " + std::to_string(code);
    // ROCm 5 gives the name as the reason.
    return std::string_view(name) == reason
               ? name
               : std::string(reason) + " (" + name + ")";
  }

  int (*getProperties)(void *properties, int ordinal) = nullptr;
  PropertiesLayout layout{};
};

} // namespace

Result<const Driver *> gpu::loadHipDriver() {
  static HipDriver driver;
  MOE_TRY(driver.load());
  return &driver;
}
