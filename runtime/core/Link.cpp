#include "core/Link.h"

#include "moe/Support/HostMemory.h"

#include <atomic>
#include <cstring>

using namespace moe;
using namespace moe::runtime;

/// Kernels read whole pieces of this size.
constexpr uint64_t pieceBytes = 16;
constexpr uint64_t copiedAtOnce = 32 << 20;

static std::atomic<uint64_t> pinnedBytes = 0;

PinnedBytes::PinnedBytes(uint64_t count) : count(count) {
  pinnedBytes += count;
}
PinnedBytes::~PinnedBytes() { pinnedBytes -= count; }

/// Pinned pages can be neither swapped nor dropped, and Linux may go on
/// counting those of a file as available.
Status PinnedBytes::checkRoom(uint64_t more) {
  uint64_t pinned = pinnedBytes;
  HostMemory memory = measureHostMemory();
  if (pinned + more <= memory.total - memory.total / 8 &&
      more + memory.total / 32 <= memory.available)
    return {};
  return makeError(
      "a GPU reads offloaded experts from pinned host memory, and ",
      (pinned + more) >> 20, " MiB of that would leave too little ",
      "of this machine's ", memory.total >> 20,
      " MiB; free some, or run the model on the CPU");
}

Result<Mapped> Link::pinCopy(const TensorData &data) {
  MOE_TRY(PinnedBytes::checkRoom(data.size()));
  Result<Mapped> copy =
      allocate((data.size() + pieceBytes - 1) / pieceBytes * pieceBytes);
  MOE_TRY(copy);
  std::vector<uint8_t> scratch;
  for (uint64_t first = 0; first < data.size(); first += copiedAtOnce) {
    uint64_t count = std::min(copiedAtOnce, data.size() - first);
    Result<const uint8_t *> piece = data.read(first, count, scratch);
    MOE_TRY(piece);
    std::memcpy(copy->onHost + first, *piece, count);
  }
  return copy;
}

Result<Mapped> Link::pin(const TensorData &data, bool mayCopy) {
  bool isAligned = data.data() && data.size() % pieceBytes == 0 &&
                   reinterpret_cast<uintptr_t>(data.data()) % pieceBytes == 0;
  Result<Mapped> inPlace =
      isAligned ? pinInPlace(data)
                : makeError("cannot pin memory that is not aligned to ",
                            pieceBytes, " bytes");
  return inPlace || !mayCopy ? inPlace : pinCopy(data);
}
