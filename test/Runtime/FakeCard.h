// What the fake drivers run kernels on: the toy card, or the executor.

#ifndef MOE_TEST_RUNTIME_FAKECARD_H
#define MOE_TEST_RUNTIME_FAKECARD_H

#include "FakeCuda.h"

#include <functional>

namespace fake::card {

/// Says which GPUs there are at first.
void describe(Driver &driver);

// Those that return a pointer return null when they fail.
void *allocate(size_t bytes);
void release(void *memory);
void *loadModule(const void *image);
void unloadModule(void *module);
void *findKernel(void *module, const char *name);

/// Returns false if the kernel fails.
using Work = std::function<bool()>;
/// Copies the parameters, so that the launch can run later and many times.
Work prepare(void *kernel, unsigned blocks, unsigned threads,
             unsigned sharedBytes, void **parameters);

} // namespace fake::card

#endif // MOE_TEST_RUNTIME_FAKECARD_H
