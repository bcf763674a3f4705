#include "GuardedBuffer.h"

#include <algorithm>

using namespace moe;

/// NaN as f32, bf16 and f16, and far out of range as an index or a count.
constexpr uint32_t poisonWord = 0x7fc17fc1;

Status GuardedBuffer::poison(std::byte *begin, uint64_t count) {
  constexpr uint64_t pieceBytes = 16 << 20;
  Words piece(std::min(count, pieceBytes) / 4 + 1, poisonWord);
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

Status GuardedBuffer::write(const Words &words) {
  return toStatus(moe_memory_write(context, data(), words.data(), bytes));
}

Result<Words> GuardedBuffer::read() const {
  Words words(bytes / 4);
  MOE_TRY(toStatus(moe_memory_read(context, words.data(), data(), bytes)));
  return words;
}

Status GuardedBuffer::checkGuards() const {
  const Words intact(guardBytes / 4, poisonWord);
  Words band(intact.size());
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
