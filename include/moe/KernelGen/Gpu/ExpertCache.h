// The kernels that bring a run's experts from host memory into a GPU's cache,
// or leave them to the CPU.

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

  int64_t experts() const { return static_cast<int64_t>(sort.getExperts()); }
  /// In the file's layout.
  int64_t expertBytes() const;
  int64_t entryBytes() const;
  int64_t historyBytes() const;
  /// Of the list of misses, and of the room that `blocks` need to fetch them.
  int64_t arrivalsBytes(int64_t blocks) const;
};

/// The pairs of a run that the CPU computes, each as a row of its ports.
struct HostPairs {
  /// Rows of 4-byte elements, one for each token or one for each pair.
  struct Input {
    Rows rows;
    int64_t width;
    bool isPerToken;
  };

  int64_t mostRows;
  llvm::SmallVector<Input, 3> inputs;
  int64_t resultWidth;

  Buffer mailbox;
  /// For each pair, its id unless the CPU has it, and its row or -1.
  Buffer ownIds, rowOfPair;
  /// Each row's pair.
  Buffer pairs;

  int64_t pairsBytes() const;
  /// The result is the port after the inputs, and the mailbox ends after that.
  int64_t offsetOfPort(size_t port) const;
  int64_t mailboxBytes() const { return offsetOfPort(inputs.size() + 1); }
};

/// Gives each expert among the ids a slot, and lists in `arrivals` those that
/// are not in it. `places` gets each expert's i64 offset in the slots; that of
/// any slot, if it is unused. Unless `host` is null, it gets some of the
/// misses.
Launch admitExperts(const ExpertCache &cache, Buffer ids, Buffer places,
                    Buffer arrivals, const HostPairs *host);
/// Likewise for the misses that a batch most likely has, before its ids are
/// known.
Launch foreseeExperts(const ExpertCache &cache, Buffer arrivals);

int64_t countFetchBlocks(const ExpertCache &cache, int64_t maxTokens);
/// Copies the listed experts into their slots, and repacks them on the way.
Launch fetchExperts(const ExpertCache &cache, Buffer arrivals, int64_t blocks);

/// Fills the mailbox, which starts the CPU.
Launch sendPairs(const ExpertCache &cache, const HostPairs &host);
/// Adds the CPU's rows, times their factors, to the result of a combine.
Launch addHostRows(CombineOp op, const HostPairs &host,
                   llvm::ArrayRef<Buffer> factors, const Rows &result);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_EXPERTCACHE_H
