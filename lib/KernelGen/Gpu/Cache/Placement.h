// One block decides where a run's experts lie. Each miss costs it a pass over
// the directory, which is little beside the expert's trip over the link.

#ifndef MOE_LIB_KERNELGEN_GPU_CACHE_PLACEMENT_H
#define MOE_LIB_KERNELGEN_GPU_CACHE_PLACEMENT_H

#include "State.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/Target/CachePolicy.h"

namespace moe::gen::cache {

/// A set of experts in shared memory.
class ExpertSet {
public:
  /// It is empty after the next barrier.
  explicit ExpertSet(int64_t experts);

  /// These two need the expert to be absent and present.
  void insert(Val expert) const;
  void erase(Val expert) const;
  Val contains(Val expert) const;
  Val size() const;
  /// Carries values through the experts, in their order.
  Vals fold(llvm::ArrayRef<Val> initial,
            llvm::function_ref<Vals(Val expert, const Vals &)> body) const;

private:
  int64_t words;
  Val bits;
};

class Placement {
public:
  /// Every thread must set `rows`, and pass a barrier, before it looks up.
  Placement(Launch &launch, const ExpertCache &cache, Buffer arrivals,
            Val tokens);

  Val inHeader(size_t offset) const { return directory.base + offset; }
  /// Adds to a count of the header, from one thread.
  void count(size_t offset, Val amount) const;

  Popularity<Val> getPopularity(Val expert) const;
  /// Renews the expert's forecast, and gives whether it is in its slot.
  Val lookUp(Val expert, const Popularity<Val> &popularity) const;
  /// Orders the experts by when they are due again, once all are looked up.
  Val isSooner(Val expert, Val other) const;
  /// Gives each of the `missing` a slot, and lists it. One that finds no kept
  /// slot gets a spare one if it `maySpare`.
  void placeMissing(bool maySpare) const;

  const ExpertCache &cache;
  Directory directory;
  History history;
  Val keptSlots, now, firstKey, period;
  /// In shared memory, for each expert. One with rows is not evicted, and a
  /// slot is -1 if there is none.
  Val rows, dues, slots;
  ExpertSet missing;

private:
  Val rankForEviction(Val slot) const;
  Val findVictim() const;

  Warp warp;
  /// The first key of the layer that gives its slots up first, if positive.
  Val yieldingKey;
  Misses misses;
  /// Each warp's victim: its rank and its slot.
  Val candidates;
};

} // namespace moe::gen::cache

#endif // MOE_LIB_KERNELGEN_GPU_CACHE_PLACEMENT_H
