// Preloaded, this prints a line whenever anyone allocates one of ggml's
// buffers.

#include <cstdio>
#include <dlfcn.h>

extern "C" void *ggml_backend_buft_alloc_buffer(void *type, size_t bytes) {
  std::fputs("allocating\n", stderr);
  auto stock = reinterpret_cast<void *(*)(void *, size_t)>(
      dlsym(RTLD_NEXT, "ggml_backend_buft_alloc_buffer"));
  return stock(type, bytes);
}
