// A module's image is the path of a shared object, and a kernel has as many
// operands as threads.

#include "FakeCard.h"

#include <cstdint>
#include <cstdlib>
#include <dlfcn.h>

namespace fake::card {

void describe(Driver &) {}

void *allocate(size_t bytes) {
  void *memory = nullptr;
  return posix_memalign(&memory, 256, bytes) ? nullptr : memory;
}
void release(void *memory) { std::free(memory); }

void *loadModule(const void *image) {
  return dlopen(static_cast<const char *>(image), RTLD_NOW);
}
void unloadModule(void *module) { dlclose(module); }
void *findKernel(void *module, const char *name) { return dlsym(module, name); }

Work prepare(void *kernel, unsigned blocks, unsigned threads, unsigned,
             void **parameters) {
  std::vector<void *> operands(threads);
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = *static_cast<void **>(parameters[i]);
  int32_t tokens = *static_cast<int32_t *>(parameters[operands.size()]);
  auto *runBlock =
      reinterpret_cast<void (*)(void *const *, int32_t, int32_t, int32_t)>(
          kernel);
  return [=] {
    for (unsigned block = 0; block < blocks; ++block)
      runBlock(operands.data(), tokens, block, blocks);
    return true;
  };
}

} // namespace fake::card
