// The fake GPU's buffers, which lie in the executor's memory.

#ifndef MOE_TEST_LLAMA_FAKEGPUMEMORY_H
#define MOE_TEST_LLAMA_FAKEGPUMEMORY_H

#include "GgmlTables.h"

#include <cstring>

namespace fake {

ggml_backend_buffer_type_t getDeviceBufferType(ggml_backend_dev_t device);
ggml_backend_buffer_type_t getHostBufferType(ggml_backend_dev_t device);

/// That of ggml-hip if the executor is an AMD GPU.
const char *getDeviceName();

/// The total is MOE_TEST_GPU_MIB, or 8 GiB. What moec's runtime allocates
/// counts too.
void measureMemory(ggml_backend_dev_t, size_t *free, size_t *total);

/// Aborts unless these bytes of the tensor lie in one allocation on the device.
char *accessOnDevice(const ggml_tensor *tensor, size_t offset, size_t bytes);

// These serve both a buffer and a back end.
template <typename Owner>
void writeToDevice(Owner, ggml_tensor *tensor, const void *data, size_t offset,
                   size_t size) {
  std::memcpy(accessOnDevice(tensor, offset, size), data, size);
}
template <typename Owner>
void readFromDevice(Owner, const ggml_tensor *tensor, void *data, size_t offset,
                    size_t size) {
  std::memcpy(data, accessOnDevice(tensor, offset, size), size);
}

} // namespace fake

#endif // MOE_TEST_LLAMA_FAKEGPUMEMORY_H
