// The calls that CUDA's driver API and HIP have in common. They are declared
// here so that building needs no toolkit, and are compared with the vendors'
// headers where those are installed.

#ifndef MOE_RUNTIME_GPU_API_H
#define MOE_RUNTIME_GPU_API_H

#include <cstddef>
#include <cstdint>

namespace moe::gpu {

struct Event;
struct Function;
struct GraphDefinition;
struct GraphInstance;
struct Module;
struct Stream;

constexpr int threadLocalCaptureMode = 1;
constexpr unsigned nonBlockingStreamFlag = 1;
constexpr unsigned untimedEventFlag = 2;
/// Host memory that every GPU can address.
constexpr unsigned mappedHostFlags = 1 | 2;
constexpr unsigned readOnlyHostFlag = 8;

// X(member, CUDA's symbol, HIP's symbol, parameters...). Each returns 0 or an
// error's code. CUDA's device addresses are integers, passed as pointers are.
#define MOE_GPU_FUNCTIONS(X)                                                   \
  X(init, cuInit, hipInit, unsigned)                                           \
  X(deviceGet, cuDeviceGet, hipDeviceGet, int *, int)                          \
  X(deviceGetCount, cuDeviceGetCount, hipGetDeviceCount, int *)                \
  X(deviceGetName, cuDeviceGetName, hipDeviceGetName, char *, int, int)        \
  X(deviceGetAttribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int *,    \
    int, int)                                                                  \
  X(memAlloc, cuMemAlloc_v2, hipMalloc, void **, size_t)                       \
  X(memFree, cuMemFree_v2, hipFree, void *)                                    \
  X(memHostAlloc, cuMemHostAlloc, hipHostMalloc, void **, size_t, unsigned)    \
  X(memFreeHost, cuMemFreeHost, hipHostFree, void *)                           \
  X(memHostRegister, cuMemHostRegister_v2, hipHostRegister, void *, size_t,    \
    unsigned)                                                                  \
  X(memHostUnregister, cuMemHostUnregister, hipHostUnregister, void *)         \
  X(memHostGetDevicePointer, cuMemHostGetDevicePointer_v2,                     \
    hipHostGetDevicePointer, void **, void *, unsigned)                        \
  X(memcpyHtoD, cuMemcpyHtoD_v2, hipMemcpyHtoD, void *, const void *, size_t)  \
  X(memcpyDtoH, cuMemcpyDtoH_v2, hipMemcpyDtoH, void *, const void *, size_t)  \
  X(memcpyDtoD, cuMemcpyDtoD_v2, hipMemcpyDtoD, void *, const void *, size_t)  \
  X(moduleLoadData, cuModuleLoadData, hipModuleLoadData, Module **,            \
    const void *)                                                              \
  X(moduleUnload, cuModuleUnload, hipModuleUnload, Module *)                   \
  X(moduleGetFunction, cuModuleGetFunction, hipModuleGetFunction, Function **, \
    Module *, const char *)                                                    \
  X(streamCreate, cuStreamCreate, hipStreamCreateWithFlags, Stream **,         \
    unsigned)                                                                  \
  X(streamDestroy, cuStreamDestroy_v2, hipStreamDestroy, Stream *)             \
  X(streamSynchronize, cuStreamSynchronize, hipStreamSynchronize, Stream *)    \
  X(streamWaitEvent, cuStreamWaitEvent, hipStreamWaitEvent, Stream *, Event *, \
    unsigned)                                                                  \
  X(streamIsCapturing, cuStreamIsCapturing, hipStreamIsCapturing, Stream *,    \
    int *)                                                                     \
  X(streamBeginCapture, cuStreamBeginCapture_v2, hipStreamBeginCapture,        \
    Stream *, int)                                                             \
  X(streamEndCapture, cuStreamEndCapture, hipStreamEndCapture, Stream *,       \
    GraphDefinition **)                                                        \
  X(graphInstantiate, cuGraphInstantiateWithFlags,                             \
    hipGraphInstantiateWithFlags, GraphInstance **, GraphDefinition *,         \
    unsigned long long)                                                        \
  X(graphLaunch, cuGraphLaunch, hipGraphLaunch, GraphInstance *, Stream *)     \
  X(graphDestroy, cuGraphDestroy, hipGraphDestroy, GraphDefinition *)          \
  X(graphExecDestroy, cuGraphExecDestroy, hipGraphExecDestroy,                 \
    GraphInstance *)                                                           \
  X(eventCreate, cuEventCreate, hipEventCreateWithFlags, Event **, unsigned)   \
  X(eventDestroy, cuEventDestroy_v2, hipEventDestroy, Event *)                 \
  X(eventRecord, cuEventRecord, hipEventRecord, Event *, Stream *)             \
  X(eventElapsedTime, cuEventElapsedTime, hipEventElapsedTime, float *,        \
    Event *, Event *)

struct Api {
#define MOE_DECLARE(member, cuda, hip, ...)                                    \
  int (*member)(__VA_ARGS__) = nullptr;
  MOE_GPU_FUNCTIONS(MOE_DECLARE)
#undef MOE_DECLARE
};

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_API_H
