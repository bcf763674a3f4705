// The part of the CUDA driver API that the runtime uses. It is declared here so
// that building needs no toolkit; a test compares it with cuda.h.

#ifndef MOE_RUNTIME_CUDA_API_H
#define MOE_RUNTIME_CUDA_API_H

#include "moe/Support/Result.h"

#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): CUDA's names for its handles.
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace moe::cuda {

using Address = unsigned long long;

constexpr int multiprocessorCountAttribute = 16;
constexpr int capabilityMajorAttribute = 75;
constexpr int capabilityMinorAttribute = 76;
constexpr int maxDynamicSharedBytesAttribute = 8;
constexpr int programmaticSerializationAttribute = 6;
constexpr int threadLocalCaptureMode = 1;
constexpr unsigned nonBlockingStreamFlag = 1;

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3];
  unsigned block[3];
  unsigned sharedBytes;
  CUstream_st *stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

// X(member, symbol, parameters...). Each function returns a CUresult.
#define MOE_CUDA_FUNCTIONS(X)                                                  \
  X(init, cuInit, unsigned)                                                    \
  X(getErrorName, cuGetErrorName, int, const char **)                          \
  X(getErrorString, cuGetErrorString, int, const char **)                      \
  X(deviceGet, cuDeviceGet, int *, int)                                        \
  X(deviceGetCount, cuDeviceGetCount, int *)                                   \
  X(deviceGetName, cuDeviceGetName, char *, int, int)                          \
  X(deviceGetAttribute, cuDeviceGetAttribute, int *, int, int)                 \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain, CUctx_st **, int)              \
  X(primaryCtxRelease, cuDevicePrimaryCtxRelease_v2, int)                      \
  X(ctxPush, cuCtxPushCurrent_v2, CUctx_st *)                                  \
  X(ctxPop, cuCtxPopCurrent_v2, CUctx_st **)                                   \
  X(memAlloc, cuMemAlloc_v2, Address *, size_t)                                \
  X(memFree, cuMemFree_v2, Address)                                            \
  X(memcpyHtoD, cuMemcpyHtoD_v2, Address, const void *, size_t)                \
  X(memcpyDtoH, cuMemcpyDtoH_v2, void *, Address, size_t)                      \
  X(memcpyDtoD, cuMemcpyDtoD_v2, Address, Address, size_t)                     \
  X(moduleLoadData, cuModuleLoadData, CUmod_st **, const void *)               \
  X(moduleUnload, cuModuleUnload, CUmod_st *)                                  \
  X(moduleGetFunction, cuModuleGetFunction, CUfunc_st **, CUmod_st *,          \
    const char *)                                                              \
  X(funcSetAttribute, cuFuncSetAttribute, CUfunc_st *, int, int)               \
  X(launchKernelEx, cuLaunchKernelEx, const LaunchConfig *, CUfunc_st *,       \
    void **, void **)                                                          \
  X(streamCreate, cuStreamCreate, CUstream_st **, unsigned)                    \
  X(streamDestroy, cuStreamDestroy_v2, CUstream_st *)                          \
  X(streamSynchronize, cuStreamSynchronize, CUstream_st *)                     \
  X(streamBeginCapture, cuStreamBeginCapture_v2, CUstream_st *, int)           \
  X(streamEndCapture, cuStreamEndCapture, CUstream_st *, CUgraph_st **)        \
  X(graphInstantiate, cuGraphInstantiateWithFlags, CUgraphExec_st **,          \
    CUgraph_st *, unsigned long long)                                          \
  X(graphLaunch, cuGraphLaunch, CUgraphExec_st *, CUstream_st *)               \
  X(graphDestroy, cuGraphDestroy, CUgraph_st *)                                \
  X(graphExecDestroy, cuGraphExecDestroy, CUgraphExec_st *)                    \
  X(eventCreate, cuEventCreate, CUevent_st **, unsigned)                       \
  X(eventDestroy, cuEventDestroy_v2, CUevent_st *)                             \
  X(eventRecord, cuEventRecord, CUevent_st *, CUstream_st *)                   \
  X(eventElapsedTime, cuEventElapsedTime, float *, CUevent_st *, CUevent_st *)

struct Api {
#define MOE_DECLARE(member, symbol, ...) int (*member)(__VA_ARGS__);
  MOE_CUDA_FUNCTIONS(MOE_DECLARE)
#undef MOE_DECLARE

  /// Loads and initialises the driver once, or says why that failed.
  static const Result<Api> &get();

  /// Turns a CUresult into "cannot <action><subject>: <CUDA's reason>".
  Status check(int result, const char *action, const char *subject = "") const;
};

} // namespace moe::cuda

#endif // MOE_RUNTIME_CUDA_API_H
