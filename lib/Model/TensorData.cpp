#include "moe/Model/TensorData.h"

#include <algorithm>
#include <future>
#include <thread>

namespace moe {

/// Less than this is not worth a thread.
static constexpr size_t bytesPerThread = 1 << 20;
/// More than this only compete for memory bandwidth.
static constexpr size_t maxThreads = 16;

static Status gatherInParallel(const TensorData::Gather &gather, size_t first,
                               size_t count, size_t rowBytes, uint8_t *rows) {
  static const size_t cores =
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, maxThreads);
  size_t parts =
      std::clamp<size_t>(count * rowBytes / bytesPerThread, 1, cores);
  auto gatherPart = [&](size_t part) {
    size_t begin = count * part / parts;
    size_t end = count * (part + 1) / parts;
    return gather(first + begin, end - begin, rows + begin * rowBytes);
  };

  // Where no thread can be started, `get` does the work.
  std::vector<std::future<Status>> others;
  for (size_t part = 1; part < parts; ++part)
    others.push_back(std::async(std::launch::async | std::launch::deferred,
                                gatherPart, part));
  MOE_TRY(gatherPart(0));
  for (std::future<Status> &other : others)
    MOE_TRY(other.get());
  return {};
}

TensorData TensorData::slice(size_t offset, size_t size) const {
  if (!gather)
    return {bytes + offset, size};
  TensorData part = *this;
  part.start += offset;
  part.length = size;
  return part;
}

Result<const uint8_t *> TensorData::read(size_t offset, size_t size,
                                         std::vector<uint8_t> &scratch) const {
  if (!gather)
    return bytes + offset;
  size_t first = (start + offset) / rowBytes;
  size_t skipped = (start + offset) % rowBytes;
  size_t count = (skipped + size + rowBytes - 1) / rowBytes;
  scratch.resize(std::max(scratch.size(), count * rowBytes));
  MOE_TRY(gatherInParallel(gather, first, count, rowBytes, scratch.data()));
  return scratch.data() + skipped;
}

} // namespace moe
