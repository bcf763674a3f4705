// What the runtime uses of CUDA's driver API, beside the calls in gpu/Api.h. A
// test compares it with cuda.h.

#ifndef MOE_RUNTIME_CUDA_API_H
#define MOE_RUNTIME_CUDA_API_H

#include "gpu/Api.h"

namespace moe::cuda {

using Address = unsigned long long;

constexpr int multiprocessorCountAttribute = 16;
constexpr int capabilityMajorAttribute = 75;
constexpr int capabilityMinorAttribute = 76;
constexpr int maxDynamicSharedBytesAttribute = 8;
constexpr int programmaticSerializationAttribute = 6;
constexpr unsigned waitUntilEqualFlag = 1;

constexpr int uint16Elements = 1;
constexpr int swizzleOf128Bytes = 3;
constexpr int promotionTo128Bytes = 2;

constexpr int invalidImageError = 200;
constexpr int noBinaryForGpuError = 209;
constexpr int unsupportedPtxVersionError = 222;

struct alignas(128) TensorMap {
  uint64_t opaque[16];
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedBytes;
  gpu::Stream *stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

// X(member, symbol, parameters...). Each function returns a CUresult.
#define MOE_CUDA_FUNCTIONS(X)                                                  \
  X(getErrorName, cuGetErrorName, int, const char **)                          \
  X(getErrorString, cuGetErrorString, int, const char **)                      \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain, void **, int)                  \
  X(primaryCtxRelease, cuDevicePrimaryCtxRelease_v2, int)                      \
  X(ctxPush, cuCtxPushCurrent_v2, void *)                                      \
  X(ctxPop, cuCtxPopCurrent_v2, void **)                                       \
  X(funcSetAttribute, cuFuncSetAttribute, gpu::Function *, int, int)           \
  X(streamWaitValue, cuStreamWaitValue32_v2, gpu::Stream *, const void *,      \
    uint32_t, unsigned)                                                        \
  X(tensorMapEncode, cuTensorMapEncodeTiled, TensorMap *, int, uint32_t,       \
    void *, const uint64_t *, const uint64_t *, const uint32_t *,              \
    const uint32_t *, int, int, int, int)                                      \
  X(launchKernelEx, cuLaunchKernelEx, const LaunchConfig *, gpu::Function *,   \
    void **, void **)

struct Api {
#define MOE_DECLARE(member, symbol, ...) int (*member)(__VA_ARGS__) = nullptr;
  MOE_CUDA_FUNCTIONS(MOE_DECLARE)
#undef MOE_DECLARE
};

} // namespace moe::cuda

#endif // MOE_RUNTIME_CUDA_API_H
