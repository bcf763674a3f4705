// A libamdhip64 with the installed HIP's prototypes, on top of the fake
// libcuda.

#include "FakeCuda.h"
#include "cuda/Api.h"

#include <cstring>
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <utility>

using fake::driver;

/// HIP's error codes are CUDA's, as far as the fake uses them.
static hipError_t note(int code) {
  if (code)
    driver().amd.lastError = code;
  return hipError_t(code);
}

/// Only a call on the card under test reaches the fake's memory and kernels.
template <typename... Arguments>
static hipError_t forward(const char *name, Arguments... arguments) {
  static void *cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  auto *function = reinterpret_cast<int (*)(Arguments...)>(dlsym(cuda, name));
  int isCurrent = driver().amd.current == driver().amd.count - 1;
  driver().contextDepth += isCurrent;
  int code = function(arguments...);
  driver().contextDepth -= isCurrent;
  return note(code);
}

static hipError_t checkOrdinal(int ordinal) {
  return note(ordinal >= 0 && ordinal < driver().amd.count
                  ? hipSuccess
                  : hipErrorInvalidDevice);
}

hipError_t hipInit(unsigned) { return hipSuccess; }
const char *hipGetErrorName(hipError_t) { return "hipErrorFake"; }
const char *hipGetErrorString(hipError_t code) {
  return code == hipErrorOutOfMemory ? "out of memory" : "misuse";
}
hipError_t hipGetLastError() {
  return hipError_t(std::exchange(driver().amd.lastError, 0));
}

hipError_t hipRuntimeGetVersion(int *version) {
  *version = driver().amd.version;
  return hipSuccess;
}

hipError_t hipGetDeviceCount(int *count) {
  *count = driver().amd.count;
  return hipSuccess;
}
hipError_t hipGetDevice(int *ordinal) {
  *ordinal = driver().amd.current;
  return hipSuccess;
}
hipError_t hipSetDevice(int ordinal) {
  driver().amd.current = ordinal;
  return checkOrdinal(ordinal);
}
hipError_t hipDeviceGet(hipDevice_t *device, int ordinal) {
  *device = ordinal;
  return checkOrdinal(ordinal);
}
hipError_t hipDeviceGetName(char *name, int size, hipDevice_t device) {
  return forward("cuDeviceGetName", name, size, device);
}
hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute,
                                 int) {
  *value = fake::multiprocessors;
  return note(attribute == hipDeviceAttributeMultiprocessorCount
                  ? hipSuccess
                  : hipErrorInvalidValue);
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int ordinal) {
  std::memset(properties, '?', sizeof *properties);
  std::strncpy(properties->gcnArchName, driver().amd.architecture,
               sizeof properties->gcnArchName - 1);
  return checkOrdinal(ordinal);
}

hipError_t hipMalloc(void **memory, size_t bytes) {
  return forward("cuMemAlloc_v2", memory, bytes);
}
hipError_t hipFree(void *memory) { return forward("cuMemFree_v2", memory); }
hipError_t hipHostMalloc(void **host, size_t bytes, unsigned flags) {
  return forward("cuMemHostAlloc", host, bytes, flags);
}
hipError_t hipHostFree(void *host) { return forward("cuMemFreeHost", host); }
hipError_t hipHostRegister(void *host, size_t bytes, unsigned flags) {
  return forward("cuMemHostRegister_v2", host, bytes, flags);
}
hipError_t hipHostUnregister(void *host) {
  return forward("cuMemHostUnregister", host);
}
hipError_t hipHostGetDevicePointer(void **address, void *host, unsigned flags) {
  return forward("cuMemHostGetDevicePointer_v2", address, host, flags);
}
// ROCm 7 made the sources const, which C++ would take for another function.
template <typename>
struct SourceOf;
template <typename Source>
struct SourceOf<hipError_t(hipDeviceptr_t, Source, size_t)> {
  using Type = Source;
};
hipError_t hipMemcpyHtoD(hipDeviceptr_t target,
                         SourceOf<decltype(hipMemcpyHtoD)>::Type source,
                         size_t bytes) {
  return forward("cuMemcpyHtoD_v2", target, source, bytes);
}
hipError_t hipMemcpyDtoH(void *target, hipDeviceptr_t source, size_t bytes) {
  return forward("cuMemcpyDtoH_v2", target, source, bytes);
}
hipError_t hipMemcpyDtoD(hipDeviceptr_t target, hipDeviceptr_t source,
                         size_t bytes) {
  return forward("cuMemcpyDtoD_v2", target, source, bytes);
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {

  return forward("cuModuleLoadData", module, image);
}
hipError_t hipModuleUnload(hipModule_t module) {
  return forward("cuModuleUnload", module);
}
hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module,
                                const char *name) {
  hipError_t code = forward("cuModuleGetFunction", function, module, name);
  constexpr int ldsBytes = 64 << 10;
  return code ? code
              : forward("cuFuncSetAttribute", *function,
                        moe::cuda::maxDynamicSharedBytesAttribute, ldsBytes);
}
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned gridX,
                                 unsigned gridY, unsigned gridZ,
                                 unsigned blockX, unsigned blockY,
                                 unsigned blockZ, unsigned sharedBytes,
                                 hipStream_t stream, void **parameters,
                                 void **extra) {
  if (extra || gridY * gridZ * blockY * blockZ != 1)
    return note(hipErrorInvalidValue);
  moe::cuda::LaunchConfig config{{gridX, 1, 1},
                                 {blockX, 1, 1},
                                 sharedBytes,
                                 reinterpret_cast<moe::gpu::Stream *>(stream)};
  return forward("cuLaunchKernelEx", &config, function, parameters, extra);
}

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) {
  return forward("cuStreamCreate", stream, flags);
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  return forward("cuStreamDestroy_v2", stream);
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  return forward("cuStreamSynchronize", stream);
}
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event,
                              unsigned flags) {
  return forward("cuStreamWaitEvent", stream, event, flags);
}
hipError_t hipStreamIsCapturing(hipStream_t stream,
                                hipStreamCaptureStatus *status) {
  return forward("cuStreamIsCapturing", stream, status);
}
hipError_t hipStreamBeginCapture(hipStream_t stream,
                                 hipStreamCaptureMode mode) {
  return forward("cuStreamBeginCapture_v2", stream, mode);
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
  return forward("cuStreamEndCapture", stream, graph);
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *instance,
                                        hipGraph_t graph,
                                        unsigned long long flags) {
  return forward("cuGraphInstantiateWithFlags", instance, graph, flags);
}
hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  return forward("cuGraphLaunch", instance, stream);
}
hipError_t hipGraphDestroy(hipGraph_t graph) {
  return forward("cuGraphDestroy", graph);
}
hipError_t hipGraphExecDestroy(hipGraphExec_t instance) {
  return forward("cuGraphExecDestroy", instance);
}

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) {
  return forward("cuEventCreate", event, flags);
}
hipError_t hipEventDestroy(hipEvent_t event) {
  return forward("cuEventDestroy_v2", event);
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return forward("cuEventRecord", event, stream);
}
hipError_t hipEventElapsedTime(float *milliseconds, hipEvent_t start,
                               hipEvent_t end) {
  return forward("cuEventElapsedTime", milliseconds, start, end);
}
