// A libcuda that runs kernels on the host (FakeCard.h) and notes how it was
// used. It tests the runtime's side of the driver API on machines with no GPU.

#ifndef MOE_TEST_RUNTIME_FAKECUDA_H
#define MOE_TEST_RUNTIME_FAKECUDA_H

#include <chrono>
#include <cstddef>
#include <map>
#include <vector>

namespace fake {

constexpr unsigned multiprocessors = 5;

struct Launch {
  unsigned blocks;
  unsigned sharedBytes;
  bool startsEarly;
  void *stream;
};

struct Driver {
  int nvidiaCount = 1;
  int capability = 90;
  /// The fake libamdhip64's part. Only its last card works.
  struct {
    int count = 0;
    const char *architecture = "gfx1100";
    int version = 60'342'134;
    int current = 0;
    int lastError = 0;
  } amd;
  /// What cuModuleLoadData returns, if not zero.
  int loadError = 0;
  size_t memoryLimit = ~size_t(0);
  /// Host memory is not registered with any of these flags, or allocated.
  unsigned refusedHostFlags = 0;
  bool refusesHostMemory = false;
  /// Of each copy from pinned memory.
  std::chrono::milliseconds linkDelay{};

  int contextReferences = 0;
  int contextDepth = 0;
  int modules = 0;
  std::map<unsigned long long, size_t> allocations;
  /// By the host's address. A card sees registered memory at another.
  struct Pinned {
    size_t bytes;
    void *onCard;
  };
  std::map<char *, Pinned> pinned;
  size_t bytesInUse = 0;
  size_t peakBytes = 0;
  std::vector<Launch> launches;
};

Driver &driver();

} // namespace fake

#endif // MOE_TEST_RUNTIME_FAKECUDA_H
