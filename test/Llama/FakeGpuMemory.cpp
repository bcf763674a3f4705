#include "FakeGpuMemory.h"

#include "FakeCuda.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>

using Address = unsigned long long;

extern "C" {
int cuMemAlloc_v2(Address *, size_t);
int cuMemFree_v2(Address);
int cuMemHostAlloc(char **, size_t, unsigned);
int cuMemFreeHost(char *);
}

namespace fake {

namespace {
/// The executor writes to all that it allocates. So a buffer gets its memory
/// when it is first used, and one that only fills the card costs nothing.
struct Allocation {
  size_t bytes;
  Address address = 0;
};
} // namespace

static size_t promisedBytes = 0;
static auto &allocations = *new std::map<ggml_backend_buffer_t, Allocation>;

/// The context is current for this call only, so that the runtime still fails
/// if it forgets its own.
template <typename Function, typename... Arguments>
static bool callDriver(Function function, Arguments... arguments) {
  ++driver().contextDepth;
  int error = function(arguments...);
  --driver().contextDepth;
  return !error;
}

const char *getDeviceName() {
  const char *target = std::getenv("MOE_EXECUTOR");
  return target && *target == 'g' ? "ROCm0" : "CUDA0";
}

void measureMemory(ggml_backend_dev_t, size_t *free, size_t *total) {
  const char *mebibytes = std::getenv("MOE_TEST_GPU_MIB");
  *total = std::strtoull(mebibytes ? mebibytes : "8192", nullptr, 10) << 20;
  *free = *total - std::min(*total, driver().bytesInUse + promisedBytes);
}

static bool isOnDevice(Address address, size_t bytes) {
  auto after = driver().allocations.upper_bound(address);
  if (after == driver().allocations.begin())
    return false;
  auto [begin, size] = *std::prev(after);
  return address + bytes <= begin + size;
}

char *accessOnDevice(const ggml_tensor *tensor, size_t offset, size_t bytes) {
  Address begin = reinterpret_cast<Address>(tensor->data) + offset;
  if (bytes && !isOnDevice(begin, bytes))
    GGML_ABORT(
        "fake GPU: '%s', of a %s buffer, is not in device memory", tensor->name,
        tensor->buffer ? ggml_backend_buffer_name(tensor->buffer) : "missing");
  return reinterpret_cast<char *>(begin);
}

/// One of the CPU's buffers that does not own its memory, with another type.
static ggml_backend_buffer_t wrap(ggml_backend_buffer_type_t type, void *memory,
                                  size_t bytes) {
  ggml_backend_buffer_t buffer =
      ggml_backend_cpu_buffer_from_ptr(memory, bytes);
  auto *word = reinterpret_cast<ggml_backend_buffer_type_t *>(buffer + 1);
  while (*word != ggml_backend_buffer_get_type(buffer))
    ++word;
  *word = type;
  return buffer;
}

static void *getBase(ggml_backend_buffer_t buffer) {
  auto &[bytes, address] = allocations.at(buffer);
  if (!address) {
    GGML_ASSERT(callDriver(cuMemAlloc_v2, &address, bytes));
    promisedBytes -= bytes;
  }
  return reinterpret_cast<void *>(address);
}

static void freeOnDevice(ggml_backend_buffer_t buffer) {
  auto [bytes, address] = allocations.extract(buffer).mapped();
  if (address) {
    GGML_ASSERT(callDriver(cuMemFree_v2, address));
  } else {
    promisedBytes -= bytes;
  }
}

static ggml_backend_buffer_t allocateOnDevice(ggml_backend_buffer_type_t type,
                                              size_t bytes) {
  size_t free = 0;
  size_t total = 0;
  measureMemory(nullptr, &free, &total);
  if (bytes > free)
    return nullptr;
  ggml_backend_buffer_t buffer = wrap(type, nullptr, bytes);
  allocations[buffer] = {bytes};
  promisedBytes += bytes;
  *buffer = {
      .free = freeOnDevice,
      .getBase = getBase,
      .fill =
          [](auto, auto *tensor, uint8_t value, size_t offset, size_t size) {
            std::memset(accessOnDevice(tensor, offset, size), value, size);
          },
      .write = writeToDevice,
      .read = readFromDevice,
      .clear =
          [](auto self, uint8_t value) {
            size_t size = ggml_backend_buffer_get_size(self);
            GGML_ASSERT(size <= allocations.at(self).bytes);
            std::memset(getBase(self), value, size);
          }};
  return buffer;
}

static ggml_backend_buffer_t allocatePinned(ggml_backend_buffer_type_t type,
                                            size_t bytes) {
  char *memory = nullptr;
  if (!callDriver(cuMemHostAlloc, &memory, bytes, 0))
    return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(),
                                          bytes);
  ggml_backend_buffer_t buffer = wrap(type, memory, bytes);
  buffer->free = [](ggml_backend_buffer_t self) {
    GGML_ASSERT(
        callDriver(cuMemFreeHost, static_cast<char *>(self->getBase(self))));
  };
  return buffer;
}

static size_t getAlignment(ggml_backend_buffer_type_t) { return 128; }

/// ggml-cuda pads the last quantised row to a multiple of 512 values.
static size_t getPaddedSize(ggml_backend_buffer_type_t,
                            const ggml_tensor *tensor) {
  int64_t padding = ggml_is_quantized(tensor->type) ? -tensor->ne[0] & 511 : 0;
  return ggml_nbytes(tensor) + ggml_row_size(tensor->type, padding);
}

// Indices into a buffer type's `slots`. Each newer slot came with a function.
static const int alignmentSlot =
    dlsym(RTLD_DEFAULT, "ggml_backend_buft_alloc_buffer_n") ? 1 : 0;
static const int sizeSlot = alignmentSlot + 2;
static const int deviceSlot =
    sizeSlot +
    (dlsym(RTLD_DEFAULT, "ggml_backend_buft_get_alloc_size_n") ? 3 : 2);

ggml_backend_buffer_type_t getDeviceBufferType(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type = [&] {
    ggml_backend_buffer_type made{[](auto) { return getDeviceName(); },
                                  allocateOnDevice};
    made.slots[alignmentSlot] = reinterpret_cast<void *>(getAlignment);
    made.slots[sizeSlot] = reinterpret_cast<void *>(getPaddedSize);
    made.slots[deviceSlot] = device;
    return made;
  }();
  return &type;
}

/// As in ggml-cuda, it borrows what functions the CPU's type has at first use.
ggml_backend_buffer_type_t getHostBufferType(ggml_backend_dev_t device) {
  static ggml_backend_buffer_type type = [&] {
    ggml_backend_buffer_type made{[](auto) { return "CUDA_Host"; },
                                  allocatePinned};
    std::copy_n(ggml_backend_cpu_buffer_type()->slots, deviceSlot, made.slots);
    made.slots[deviceSlot] = device;
    return made;
  }();
  return &type;
}

} // namespace fake
