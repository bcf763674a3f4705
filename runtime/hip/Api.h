// What the runtime uses of HIP, beside the calls in gpu/Api.h. HeaderCheck.cpp
// compares it with hip_runtime_api.h.

#ifndef MOE_RUNTIME_HIP_API_H
#define MOE_RUNTIME_HIP_API_H

#include "gpu/Api.h"

namespace moe::hip {

constexpr int multiprocessorCountAttribute = 63;
constexpr int noDeviceError = 100;
constexpr int notSupportedError = 801;

/// HIP's version is major * 10^7 + minor * 10^5 + patch.
constexpr int majorStep = 10'000'000;
constexpr int minorStep = 100'000;
/// HIP asks comgr for a code object's target, and until ROCm 5.3 comgr knows no
/// code object of version 5.
constexpr int oldestVersion = 5 * majorStep + 3 * minorStep;

/// No attribute gives the architecture's name, so it is read from
/// hipDeviceProp_t. ROCm 6 changed that struct, and renamed the function.
struct PropertiesLayout {
  const char *function;
  size_t bytes;
  size_t architectureOffset;
};
constexpr PropertiesLayout rocm5Properties{"hipGetDeviceProperties", 792, 396};
constexpr PropertiesLayout rocm6Properties{"hipGetDevicePropertiesR0600", 1472,
                                           1160};
constexpr size_t architectureBytes = 256;

// X(member, symbol, result, parameters...).
#define MOE_HIP_FUNCTIONS(X)                                                   \
  X(getErrorName, hipGetErrorName, const char *, int)                          \
  X(getErrorString, hipGetErrorString, const char *, int)                      \
  X(getLastError, hipGetLastError, int, void)                                  \
  X(runtimeGetVersion, hipRuntimeGetVersion, int, int *)                       \
  X(getDevice, hipGetDevice, int, int *)                                       \
  X(setDevice, hipSetDevice, int, int)                                         \
  X(moduleLaunchKernel, hipModuleLaunchKernel, int, gpu::Function *, unsigned, \
    unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, gpu::Stream *, \
    void **, void **)

struct Api {
#define MOE_DECLARE(member, symbol, result, ...)                               \
  result (*member)(__VA_ARGS__) = nullptr;
  MOE_HIP_FUNCTIONS(MOE_DECLARE)
#undef MOE_DECLARE
};

} // namespace moe::hip

#endif // MOE_RUNTIME_HIP_API_H
