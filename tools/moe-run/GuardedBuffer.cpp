#include "GuardedBuffer.h"

#include <algorithm>

using namespace moe;

/// NaN as f32, bf16 and f16, and far out of range as an index or a count.
static Bytes poisonBytes(uint64_t count) {
  Bytes bytes = toBytes<uint16_t>(std::vector<uint16_t>(count / 2 + 1, 0x7fc1));
  bytes.resize(count);
  return bytes;
}

Status GuardedBuffer::poison(std::byte *begin, uint64_t count) {
  constexpr uint64_t pieceBytes = 16 << 20;
  Bytes piece = poisonBytes(std::min(count, pieceBytes));
  for (uint64_t done = 0; done < count; done += pieceBytes)
    MOE_TRY(toStatus(moe_memory_write(context, begin + done, piece.data(),
                                      std::min(count - done, pieceBytes))));
  return {};
}

Status GuardedBuffer::allocate(bool poisoned) {
  MOE_TRY(
      toStatus(moe_memory_allocate(context, bytes + 2 * guardBytes, &base)));
  MOE_TRY(poison(data() - guardBytes, guardBytes));
  MOE_TRY(poison(data() + bytes, guardBytes));
  return poison(data(), poisoned ? bytes : 0);
}

Status GuardedBuffer::write(const Bytes &contents) {
  return toStatus(moe_memory_write(context, data(), contents.data(), bytes));
}

Result<Bytes> GuardedBuffer::read() const {
  Bytes contents(bytes);
  MOE_TRY(toStatus(moe_memory_read(context, contents.data(), data(), bytes)));
  return contents;
}

Status GuardedBuffer::checkGuards() const {
  const Bytes intact = poisonBytes(guardBytes);
  Bytes band(intact.size());
  for (bool before : {true, false}) {
    std::byte *begin = before ? data() - guardBytes : data() + bytes;
    MOE_TRY(toStatus(moe_memory_read(context, band.data(), begin, guardBytes)));
    if (band != intact)
      return makeError("a kernel wrote ",
                       before ? "before the start of " : "past the end of ",
                       name);
  }
  return {};
}
