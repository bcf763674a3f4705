// What a GPU's driver provides for experts in host memory.

#ifndef MOE_RUNTIME_CORE_LINK_H
#define MOE_RUNTIME_CORE_LINK_H

#include "moe/Model/TensorData.h"

#include <memory>

namespace moe::runtime {

/// Host memory that kernels can address, for as long as `owner` lives.
struct Mapped {
  std::shared_ptr<const void> owner;
  std::byte *onHost = nullptr;
  std::byte *onDevice = nullptr;
};

/// Counts its bytes among those that all of a process's contexts have pinned.
class PinnedBytes {
public:
  static Status checkRoom(uint64_t more);

  explicit PinnedBytes(uint64_t count);
  PinnedBytes(const PinnedBytes &) = delete;
  ~PinnedBytes();

  const uint64_t count;
};

class Link {
public:
  virtual ~Link() = default;

  /// Pins the bytes where they are if the driver can, and else copies them if
  /// it `mayCopy`.
  Result<Mapped> pin(const TensorData &data, bool mayCopy);
  virtual Result<Mapped> allocate(uint64_t bytes) = 0;
  /// Holds the stream until a word of mapped memory is zero.
  virtual Status awaitZero(const void *word, void *stream) = 0;

  /// These three come in this order for every run. One that `looksAhead` gets a
  /// stream for work that has to follow only the previous run, and `join` makes
  /// the run's own stream wait for that work.
  virtual Result<void *> beginRun(void *stream, bool looksAhead) = 0;
  virtual Status join(void *stream) = 0;
  virtual Status endRun(void *stream) = 0;

private:
  virtual Result<Mapped> pinInPlace(const TensorData &data) = 0;
  Result<Mapped> pinCopy(const TensorData &data);
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_LINK_H
