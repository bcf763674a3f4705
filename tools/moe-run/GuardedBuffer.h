#ifndef MOE_TOOLS_RUN_GUARDEDBUFFER_H
#define MOE_TOOLS_RUN_GUARDEDBUFFER_H

#include "FloatTypes.h"
#include "moe/Runtime/Moert.h"

namespace moe {

/// Device memory between two poisoned bands, which may be empty.
class GuardedBuffer {
public:
  GuardedBuffer(moe_context *context, std::string name, uint64_t bytes,
                uint64_t guardBytes)
      : context(context), name(std::move(name)), bytes(bytes),
        guardBytes(bytes ? guardBytes : 0) {}
  GuardedBuffer(const GuardedBuffer &) = delete;
  GuardedBuffer &operator=(const GuardedBuffer &) = delete;
  ~GuardedBuffer() { moe_memory_free(context, base); }

  Status allocate(bool poisoned);
  /// Null if the buffer is empty.
  std::byte *data() const {
    return static_cast<std::byte *>(base) + guardBytes;
  }

  Status write(const Bytes &contents);
  Result<Bytes> read() const;
  Status checkGuards() const;

private:
  Status poison(std::byte *begin, uint64_t count);

  moe_context *context;
  std::string name;
  uint64_t bytes;
  uint64_t guardBytes;
  void *base = nullptr;
};

} // namespace moe

#endif // MOE_TOOLS_RUN_GUARDEDBUFFER_H
