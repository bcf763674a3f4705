// The kernels that bring a run's experts from host memory into a GPU's cache.

#ifndef MOE_KERNELGEN_GPU_EXPERTCACHE_H
#define MOE_KERNELGEN_GPU_EXPERTCACHE_H

#include "moe/KernelGen/Encodings/PackedLayout.h"

namespace moe::gen {

/// One of an expert's matrices.
struct CachedMatrix {
  PackedMatrix matrix;
  /// In host memory. Each expert has `expertRows`, of which the matrix is those
  /// from `firstRow` on.
  Buffer source;
  int64_t expertRows;
  int64_t firstRow;
  int64_t offsetInSlot;
};

struct ExpertCache {
  const Target &target;
  mutable SortOp sort;
  llvm::SmallVector<CachedMatrix, 3> matrices;

  /// The results of `plan.cache`.
  Buffer directory, history, slots;
  /// For each expert, the i64 offset of its slot; of any slot, if it is unused.
  Buffer places;
  /// The experts that are still to be fetched.
  Buffer misses;

  int64_t experts() const { return static_cast<int64_t>(sort.getExperts()); }
  int64_t entryBytes() const;
  int64_t historyBytes() const;
  int64_t placesBytes() const { return 8 * experts(); }
  int64_t missesBytes() const;
};

/// Gives each expert among the ids a slot, and lists those that are not in it.
Launch admitExperts(const ExpertCache &cache, Buffer ids);

/// The blocks of `fetchExperts`, and the scratch memory that they need.
struct FetchShape {
  FetchShape(const ExpertCache &cache, int64_t maxTokens);
  int64_t blocks;
  int64_t scratchBytes;
};
/// Copies the listed experts into their slots, and repacks them on the way.
Launch fetchExperts(const ExpertCache &cache, const FetchShape &shape,
                    Buffer scratch);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_EXPERTCACHE_H
