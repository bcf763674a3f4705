#include "FakeCuda.h"

#include "FakeCard.h"
#include "FakeTensorMap.h"
#include "cuda/Api.h"
#include "gpu/Api.h"
#include "moe/Support/MappedFile.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

using namespace moe::cuda;
using fake::driver;

namespace {

enum Code : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidImage = 200,
  InvalidContext = 201,
  NotFound = 500,
  AlreadyRegistered = 712,
  NotRegistered = 713,
  LaunchFailed = 719,
  NotWhileCapturing = 900,
};

namespace card = fake::card;
using Work = std::vector<card::Work>;
using Time = std::chrono::steady_clock::time_point;

constexpr int sharedBytesWithoutOptIn = 48 << 10;
std::map<void *, int> sharedLimits;
Work *capture = nullptr;

/// For calls that allocate or wait.
int checkBlocking() {
  if (driver().contextDepth == 0)
    return InvalidContext;
  return capture ? NotWhileCapturing : Success;
}

int copy(void *target, const void *source, size_t bytes, Address device) {
  if (int code = checkBlocking())
    return code;
  auto after = driver().allocations.upper_bound(device);
  if (after == driver().allocations.begin())
    return InvalidValue;
  auto [begin, size] = *--after;
  if (device + bytes > begin + size)
    return InvalidValue;
  std::memcpy(target, source, bytes);
  return Success;
}

int unpin(char *host, bool isRegistered) {
  if (int code = checkBlocking())
    return code;
  auto entry = driver().pinned.find(host);
  if (entry == driver().pinned.end() ||
      (entry->second.onCard != host) != isRegistered)
    return NotRegistered;
  card::release(driver().pinned.extract(entry).mapped().onCard);
  return Success;
}

template <typename T, typename Value>
int give(T *result, Value value) {
  *result = value;
  return Success;
}

template <typename T>
int destroy(T *object) {
  delete object;
  return Success;
}

} // namespace

fake::Driver &fake::driver() {
  static Driver state = [] {
    Driver initial;
    card::describe(initial);
    return initial;
  }();
  return state;
}

extern "C" {

int cuInit(unsigned) { return Success; }
int cuGetErrorName(int, const char **name) { return give(name, "FAKE_ERROR"); }
int cuGetErrorString(int code, const char **reason) {
  return give(reason, code == OutOfMemory ? "out of memory" : "misuse");
}

int cuDeviceGet(int *device, int ordinal) { return give(device, ordinal); }
int cuDeviceGetCount(int *count) { return give(count, driver().nvidiaCount); }
int cuDeviceGetName(char *name, int size, int) {
  std::strncpy(name, "Fake GPU", size);
  return Success;
}
int cuDeviceGetAttribute(int *value, int attribute, int) {
  if (attribute == multiprocessorCountAttribute)
    return give(value, fake::multiprocessors);
  return give(value, attribute == capabilityMajorAttribute
                         ? driver().capability / 10
                         : driver().capability % 10);
}

int cuDevicePrimaryCtxRetain(void **context, int) {
  ++driver().contextReferences;
  return give(context, &driver());
}
int cuDevicePrimaryCtxRelease_v2(int) {
  return driver().contextReferences-- ? Success : InvalidContext;
}
int cuCtxPushCurrent_v2(void *context) {
  ++driver().contextDepth;
  return context && driver().contextReferences ? Success : InvalidContext;
}
int cuCtxPopCurrent_v2(void **) {
  return driver().contextDepth-- ? Success : InvalidContext;
}

int cuMemAlloc_v2(Address *address, size_t bytes) {
  if (int code = checkBlocking())
    return code;
  if (bytes == 0)
    return InvalidValue;
  void *memory = bytes > driver().memoryLimit ? nullptr : card::allocate(bytes);
  if (!memory)
    return OutOfMemory;
  *address = reinterpret_cast<Address>(memory);
  driver().allocations[*address] = bytes;
  driver().bytesInUse += bytes;
  driver().peakBytes = std::max(driver().peakBytes, driver().bytesInUse);
  return Success;
}
int cuMemFree_v2(Address address) {
  if (int code = checkBlocking())
    return code;
  driver().bytesInUse -= driver().allocations.extract(address).mapped();
  card::release(reinterpret_cast<void *>(address));
  return Success;
}

int cuMemHostAlloc(char **host, size_t bytes, unsigned) {
  if (int code = checkBlocking())
    return code;
  if (driver().refusesHostMemory)
    return OutOfMemory;
  *host = static_cast<char *>(card::allocate(bytes));
  driver().pinned[*host] = {bytes, *host};
  return Success;
}
int cuMemHostRegister_v2(char *host, size_t bytes, unsigned flags) {
  if (int code = checkBlocking())
    return code;
  if (flags & driver().refusedHostFlags)
    return InvalidValue;
  if (auto file = moe::findFileMapping(host)) {
    bool isReadOnly = flags & moe::gpu::readOnlyHostFlag;
    if (isReadOnly && !file->isShared)
      std::abort(); // A real driver may hang.
    if (!isReadOnly && !file->isWritable)
      return InvalidValue;
  }
  for (const auto &[begin, other] : driver().pinned)
    if (begin < host + bytes && host < begin + other.bytes)
      return AlreadyRegistered;
  driver().pinned[host] = {bytes,
                           std::memcpy(card::allocate(bytes), host, bytes)};
  return Success;
}
int cuMemHostGetDevicePointer_v2(void **address, char *host, unsigned) {
  for (const auto &[begin, pinned] : driver().pinned)
    if (begin <= host && host < begin + pinned.bytes)
      return give(address, static_cast<char *>(pinned.onCard) + (host - begin));
  return InvalidValue;
}
int cuMemFreeHost(char *host) { return unpin(host, /*isRegistered=*/false); }
int cuMemHostUnregister(char *host) {
  return unpin(host, /*isRegistered=*/true);
}

int cuMemcpyHtoD_v2(Address target, const void *source, size_t bytes) {
  if (driver().pinned.contains(static_cast<char *>(const_cast<void *>(source))))
    std::this_thread::sleep_for(driver().linkDelay);
  return copy(reinterpret_cast<void *>(target), source, bytes, target);
}
int cuMemcpyDtoH_v2(void *target, Address source, size_t bytes) {
  return copy(target, reinterpret_cast<void *>(source), bytes, source);
}

int cuMemcpyDtoD_v2(Address target, Address source, size_t bytes) {
  return cuMemcpyHtoD_v2(target, reinterpret_cast<void *>(source), bytes);
}

int cuModuleLoadData(void **module, const void *image) {
  if (int code = checkBlocking())
    return code;
  if (driver().loadError)
    return driver().loadError;
  *module = card::loadModule(image);
  driver().modules += *module != nullptr;
  return *module ? Success : InvalidImage;
}
int cuModuleUnload(void *module) {
  --driver().modules;
  card::unloadModule(module);
  return Success;
}
int cuModuleGetFunction(void **function, void *module, const char *name) {
  *function = card::findKernel(module, name);
  sharedLimits.erase(*function);
  return *function ? Success : NotFound;
}
int cuFuncSetAttribute(void *function, int attribute, int value) {
  if (attribute != maxDynamicSharedBytesAttribute)
    return InvalidValue;
  return give(&sharedLimits[function], value);
}

/// With the limits that cuda.h gives, for the one form that the executor reads.
int cuTensorMapEncodeTiled(fake::TensorMap *map, int type, uint32_t rank,
                           Address address, const uint64_t *extents,
                           const uint64_t *strides, const uint32_t *box,
                           const uint32_t *steps, int interleave, int swizzle,
                           int, int fill) {
  if (reinterpret_cast<uintptr_t>(map) % 64 || address % 16 || rank == 0 ||
      rank > fake::TensorMap::maxRank || type != uint16Elements || interleave ||
      swizzle != swizzleOf128Bytes || box[0] != 64 || fill)
    return InvalidValue;
  *map = {.address = address, .rank = rank};
  for (uint32_t i = 0; i < rank; ++i) {
    map->strides[i] = i ? strides[i - 1] : 2;
    map->extents[i] = extents[i];
    map->box[i] = box[i];
    if (extents[i] == 0 || extents[i] >> 32 || box[i] == 0 || box[i] > 256 ||
        steps[i] != 1 || (i && (strides[i - 1] % 16 || strides[i - 1] >> 40)))
      return InvalidValue;
  }
  return Success;
}

int cuLaunchKernelEx(const LaunchConfig *config, void *function,
                     void **parameters, void **) {
  if (driver().contextDepth == 0)
    return InvalidContext;
  int blocks = config->grid[0];
  if (blocks == 0 ||
      int(config->sharedBytes) >
          std::max(sharedLimits[function], sharedBytesWithoutOptIn))
    return InvalidValue;
  bool startsEarly =
      config->attributeCount == 1 &&
      config->attributes->id == programmaticSerializationAttribute &&
      config->attributes->value[0] == 1;
  driver().launches.push_back(
      {config->grid[0], config->sharedBytes, startsEarly, config->stream});

  card::Work run = card::prepare(function, blocks, config->block[0],
                                 config->sharedBytes, parameters);
  if (!capture)
    return run() ? Success : LaunchFailed;
  if (!config->stream)
    return NotWhileCapturing;
  capture->push_back(run);
  return Success;
}

int cuStreamCreate(char **stream, unsigned) { return give(stream, new char); }
int cuStreamDestroy_v2(char *stream) { return destroy(stream); }
int cuStreamSynchronize(char *) { return checkBlocking(); }
int cuStreamQuery(char *) { return Success; }
int cuStreamIsCapturing(char *, int *status) {
  return give(status, capture != nullptr);
}
int cuStreamWaitEvent(char *, Time *, unsigned) {
  return capture ? NotWhileCapturing : Success;
}
int cuStreamWaitValue32_v2(char *, uint32_t *word, uint32_t value,
                           unsigned flags) {
  if (flags != waitUntilEqualFlag)
    return InvalidValue;
  auto wait = [=] {
    while (std::atomic_ref(*word).load() != value)
      std::this_thread::yield();
    return true;
  };
  if (capture)
    capture->push_back(wait);
  else
    wait();
  return Success;
}
int cuStreamBeginCapture_v2(char *, int) { return give(&capture, new Work); }
int cuStreamEndCapture(char *, Work **graph) {
  return give(graph, std::exchange(capture, nullptr));
}

int cuGraphInstantiateWithFlags(Work **instance, Work *graph,
                                unsigned long long) {
  return give(instance, new Work(*graph));
}
int cuGraphLaunch(Work *instance, char *) {
  for (const auto &run : *instance)
    if (!run())
      return LaunchFailed;
  return Success;
}
int cuGraphDestroy(Work *graph) { return destroy(graph); }
int cuGraphExecDestroy(Work *instance) { return destroy(instance); }

int cuEventCreate(Time **event, unsigned) { return give(event, new Time); }
int cuEventDestroy_v2(Time *event) { return destroy(event); }
int cuEventRecord(Time *event, char *) {
  return give(event, std::chrono::steady_clock::now());
}
int cuEventElapsedTime(float *milliseconds, Time *start, Time *end) {
  return give(milliseconds,
              std::chrono::duration<float, std::milli>(*end - *start).count());
}

} // extern "C"
