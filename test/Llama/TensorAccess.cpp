#include "TensorAccess.h"

#include <ggml-cpp.h>

#include <dlfcn.h>

namespace {
/// A tensor of zeros with the shape and the device of another.
struct Twin {
  explicit Twin(const ggml_tensor *model)
      : context(ggml_init({ggml_tensor_overhead(), nullptr, true})),
        tensor(ggml_dup_tensor(context.get(), model)) {
    auto type = ggml_backend_buffer_get_type(model->buffer);
    ggml_backend_dev_t device = ggml_backend_buft_get_device(type);
    backend.reset(device ? ggml_backend_dev_init(device, nullptr)
                         : ggml_backend_init_by_name("CPU", nullptr));
    buffer.reset(ggml_backend_alloc_ctx_tensors(context.get(), backend.get()));
    ggml_backend_buffer_clear(buffer.get(), 0);
  }

  ggml_context_ptr context;
  ggml_tensor *tensor;
  ggml_backend_ptr backend;
  ggml_backend_buffer_ptr buffer;
};

/// The functions on lists of tensors, which ggml 0.12 lacks.
bool callOnList(const char *name, ggml_tensor *tensor, void *data,
                size_t size) {
  using Function =
      void(ggml_tensor **, void *, size_t *, size_t *, size_t *, size_t);
  auto *function = reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
  size_t zero = 0;
  if (function)
    function(&tensor, data, &zero, &size, &zero, 1);
  return function != nullptr;
}
} // namespace

uint32_t readTensor(ggml_tensor *tensor, const std::string &way) {
  size_t size = ggml_nbytes(tensor);
  size_t half = size / 2;
  std::string bytes(size, 0);
  Twin twin(tensor);
  ggml_backend_t backend = twin.backend.get();
  if (way == "copy") {
    ggml_backend_tensor_copy_async(backend, backend, tensor, twin.tensor);
    ggml_backend_tensor_get_async(backend, twin.tensor, bytes.data(), 0, size);
  } else if (way == "rows") {
    ggml_backend_tensor_get_2d(tensor, bytes.data(), 0, half, 2, half, half);
  } else if (way == "async") {
    ggml_backend_tensor_get_async(backend, tensor, bytes.data(), 0, size);
  } else if (way == "async-rows") {
    ggml_backend_tensor_get_2d_async(backend, tensor, bytes.data(), 0, half, 2,
                                     half, half);
  } else if (way != "list" || !callOnList("ggml_backend_tensor_get_n", tensor,
                                          bytes.data(), size)) {
    ggml_backend_tensor_get(tensor, bytes.data(), 0, size);
  }
  ggml_backend_synchronize(backend);
  return std::hash<std::string>()(bytes);
}

void zeroTensor(ggml_tensor *tensor, const std::string &way) {
  size_t size = ggml_nbytes(tensor) / 2;
  size_t half = size / 2;
  std::string zeros(size, 0);
  Twin twin(tensor);
  ggml_backend_t backend = twin.backend.get();
  if (way == "copy")
    ggml_backend_tensor_copy(twin.tensor, tensor);
  else if (way == "fill")
    ggml_backend_tensor_memset(tensor, 0, 0, size);
  else if (way == "clear")
    ggml_backend_buffer_clear(tensor->buffer, 0);
  else if (way == "rows")
    ggml_backend_tensor_set_2d(tensor, zeros.data(), 0, half, 2, half, half);
  else if (way == "async")
    ggml_backend_tensor_set_async(backend, tensor, zeros.data(), 0, size);
  else if (way == "async-rows")
    ggml_backend_tensor_set_2d_async(backend, tensor, zeros.data(), 0, half, 2,
                                     half, half);
  else if (way != "list" ||
           !callOnList("ggml_backend_tensor_set_n", tensor, zeros.data(), size))
    ggml_backend_tensor_set(tensor, zeros.data(), 0, size);
  ggml_backend_synchronize(backend);
}
