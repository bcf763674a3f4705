// Compiles only if the HIP driver's declarations agree with HIP's own.

#include "gpu/Signature.h"
#include "hip/Api.h"

// Without this, hipMalloc is also a template, and has no one address.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>

using namespace moe;
using gpu::signatureOf;

#define MOE_COMPARE(ours, symbol)                                              \
  static_assert(signatureOf(decltype(ours)()) ==                               \
                    signatureOf(decltype (&symbol)()),                         \
                #symbol);
#define MOE_COMPARE_COMMON(member, cudaSymbol, symbol, ...)                    \
  MOE_COMPARE(gpu::Api::member, symbol)
#define MOE_COMPARE_OWN(member, symbol, ...)                                   \
  MOE_COMPARE(hip::Api::member, symbol)
MOE_GPU_FUNCTIONS(MOE_COMPARE_COMMON)
MOE_HIP_FUNCTIONS(MOE_COMPARE_OWN)

static_assert(gpu::threadLocalCaptureMode == hipStreamCaptureModeThreadLocal);
static_assert(gpu::nonBlockingStreamFlag == hipStreamNonBlocking);
static_assert(gpu::mappedHostFlags ==
              (hipHostRegisterPortable | hipHostRegisterMapped));
static_assert(gpu::mappedHostFlags ==
              (hipHostMallocPortable | hipHostMallocMapped));
static_assert(gpu::untimedEventFlag == hipEventDisableTiming);
static_assert(hip::multiprocessorCountAttribute ==
              hipDeviceAttributeMultiprocessorCount);
static_assert(hip::noDeviceError == hipErrorNoDevice);
static_assert(hip::notSupportedError == hipErrorNotSupported);
static_assert(HIP_VERSION / hip::majorStep == HIP_VERSION_MAJOR);
static_assert(HIP_VERSION % hip::majorStep / hip::minorStep ==
              HIP_VERSION_MINOR);

constexpr hip::PropertiesLayout layout =
    HIP_VERSION_MAJOR < 6 ? hip::rocm5Properties : hip::rocm6Properties;
static_assert(layout.bytes == sizeof(hipDeviceProp_t));
static_assert(layout.architectureOffset ==
              offsetof(hipDeviceProp_t, gcnArchName));
static_assert(hip::architectureBytes == sizeof(hipDeviceProp_t::gcnArchName));
