// The parts of a cache's state that only its kernels know.

#ifndef MOE_LIB_KERNELGEN_GPU_CACHE_STATE_H
#define MOE_LIB_KERNELGEN_GPU_CACHE_STATE_H

#include "moe/Artifact/ExpertCache.h"
#include "moe/KernelGen/Gpu/ExpertCache.h"

namespace moe::gen::cache {

/// An array of records of i32, after a header.
template <int64_t HeaderBytes, int64_t Fields>
struct Records {
  static constexpr int64_t recordBytes = 4 * Fields;
  static int64_t bytesFor(int64_t count) {
    return HeaderBytes + count * recordBytes;
  }

  Val base;

  Val get(Val index, int field) const {
    return loadAt(i32(), base + HeaderBytes, index * Fields + field);
  }
  void set(Val index, int field, Val value) const {
    storeAt(convert(value, i32()), base + HeaderBytes, index * Fields + field);
  }
};

/// A record for each kept slot. Its tag is zero if it is empty, the key of the
/// expert that it holds, or minus that until the expert has been fetched. So a
/// run that stops halfway leaves nothing untrue. `Due` is the clock at which
/// the expert's next use is expected.
enum DirectoryField : uint8_t { Tag, Due, DirectoryFields };
using Directory = Records<sizeof(DirectoryHeader), DirectoryFields>;

/// From the first slot. Spare ones are numbered after those that are kept.
inline Val offsetOfSlot(const Directory &directory, Val slot) {
  auto field = [&](mlir::Type type, size_t offset) {
    return load(type, directory.base + offset);
  };
  Val kept = field(i32(), offsetof(DirectoryHeader, keptSlots));
  Val bytes = field(i64(), offsetof(DirectoryHeader, slotBytes));
  Val spares = field(i64(), offsetof(DirectoryHeader, spareOffset));
  return select(slot < kept, wide(slot) * bytes,
                spares + wide(slot - kept) * bytes);
}

/// A record for each expert, with its `Popularity`. It is in no slot but
/// `LastSlot`, and in that only if the tag agrees.
enum HistoryField : uint8_t { LastSlot, Recent, Lasting, HistoryFields };
using History = Records<sizeof(HistoryHeader), HistoryFields>;

/// The header is their number. The slot may be a spare one, past those kept.
enum MissField : uint8_t { MissedExpert, MissSlot, MissFields };
using Misses = Records<4, MissFields>;

/// The header is their number, and that of their experts.
using PairList = Records<8, 1>;

constexpr int threads = 256;

/// Deals the indices below `count` to the block's threads.
inline void shareRange(Val count, llvm::function_ref<void(Val)> body) {
  forRange(threadId(), count, threads, body);
}

} // namespace moe::gen::cache

#endif // MOE_LIB_KERNELGEN_GPU_CACHE_STATE_H
