#include "Placement.h"

using namespace mlir;

namespace moe::gen::cache {

/// A batch with this many rows for each expert needs most experts of the layers
/// to come, however unpopular. So it evicts from the layer that it has passed.
static constexpr int64_t sweepingRows = 2;

static Val magnitude(Val number) { return max(number, -number); }

ExpertSet::ExpertSet(int64_t experts)
    : words(llvm::divideCeilSigned(experts, 32)),
      bits(sharedMemory(4 * words)) {
  shareRange(words, [&](Val word) { storeAt(0, bits, word); });
}

void ExpertSet::insert(Val expert) const {
  atomicAddInBlock(bits + expert / 32 * 4, 1 << (expert % 32));
}

void ExpertSet::erase(Val expert) const {
  atomicAddInBlock(bits + expert / 32 * 4, -(1 << (expert % 32)));
}

Val ExpertSet::contains(Val expert) const {
  return ((loadAt(i32(), bits, expert / 32) >> (expert % 32)) & 1) != 0;
}

Val ExpertSet::size() const {
  return forRange(0, words, 1, {0}, [&](Val word, const Vals &last) {
    return Vals{last[0] + countBits(loadAt(i32(), bits, word))};
  })[0];
}

Vals ExpertSet::fold(ArrayRef<Val> initial,
                     function_ref<Vals(Val, const Vals &)> body) const {
  return forRange(0, words, 1, initial, [&](Val word, Vals outer) {
    outer.push_back(loadAt(i32(), bits, word));
    Vals inner =
        forRange(0, countBits(outer.back()), 1, outer, [&](Val, Vals last) {
          Val left = last.pop_back_val();
          Vals next = body(word * 32 + countBits((left & -left) - 1), last);
          next.push_back(left & (left - 1));
          return next;
        });
    inner.pop_back();
    return inner;
  });
}

Placement::Placement(Launch &launch, const ExpertCache &cache, Buffer arrivals,
                     Val tokens)
    : cache(cache), directory{launch.write(cache.directory)},
      history{launch.write(cache.history)},
      keptSlots(load(i32(), inHeader(offsetof(DirectoryHeader, keptSlots)))),
      now(load(i32(), inHeader(offsetof(DirectoryHeader, clock))) + 1),
      firstKey(load(i32(), history.base + offsetof(HistoryHeader, firstKey))),
      period(now -
             load(i32(), history.base + offsetof(HistoryHeader, lastRun))),
      rows(sharedMemory(4 * cache.experts())),
      dues(sharedMemory(4 * cache.experts())),
      slots(sharedMemory(4 * cache.experts())), missing(cache.experts()),
      warp{cache.target.warpSize},
      yieldingKey(select(
          tokens * cache.sort.getNumSlots() >= sweepingRows * cache.experts(),
          load(i32(), inHeader(offsetof(DirectoryHeader, previousKey))), 0)),
      misses{launch.write(arrivals)},
      candidates(sharedMemory(8 * threads / warp.size)) {}

void Placement::count(size_t offset, Val amount) const {
  store(load(i64(), inHeader(offset)) + amount, inHeader(offset));
}

Popularity<Val> Placement::getPopularity(Val expert) const {
  return {wide(history.get(expert, Recent)),
          wide(history.get(expert, Lasting))};
}

Val Placement::lookUp(Val expert, const Popularity<Val> &popularity) const {
  Val due = now + convert(popularity.expectWait(convertUnsigned(period, i64())),
                          i32());
  storeAt(due, dues, expert);
  Val slot = history.get(expert, LastSlot);
  Val tag =
      valueIf(slot < keptSlots, [&] { return directory.get(slot, Tag); }, 0);
  Val hasSlot = magnitude(tag) == firstKey + expert;
  ifThen(hasSlot, [&] { directory.set(slot, Due, due); });
  storeAt(select(hasSlot, slot, -1), slots, expert);
  return tag == firstKey + expert;
}

Val Placement::isSooner(Val expert, Val other) const {
  Val later = loadAt(i32(), dues, other) - loadAt(i32(), dues, expert);
  return (later > 0) | ((later == 0) & (expert < other));
}

/// The highest goes first; one that this run needs has -1. A slot that is long
/// overdue belongs to a layer that no longer runs.
Val Placement::rankForEviction(Val slot) const {
  Val tag = directory.get(slot, Tag);
  constexpr int32_t farthest = INT32_MAX / 2;
  Val distance =
      min(magnitude(directory.get(slot, Due) - now) & INT32_MAX, farthest);
  Val yields = (yieldingKey > 0) &
               inRange(magnitude(tag) - yieldingKey, cache.experts());
  distance = select(yields, distance + farthest, distance);
  Val expert = magnitude(tag) - firstKey;
  Val isOwn = inRange(expert, cache.experts());
  Val isNeeded = isOwn & (loadAt(i32(), rows, select(isOwn, expert, 0)) > 0);
  return select(tag == 0, INT32_MAX, select(isNeeded, -1, distance));
}

/// The lowest slot of the highest rank, or -1. All threads get it.
Val Placement::findVictim() const {
  auto better = [](const Vals &best, Val rank, Val slot) {
    Val wins = (rank > best[0]) | ((rank == best[0]) & (slot < best[1]));
    return Vals{select(wins, rank, best[0]), select(wins, slot, best[1])};
  };
  Vals none = {constant(i32(), -1), constant(i32(), -1)};
  Vals own = forRange(threadId(), keptSlots, threads, none,
                      [&](Val slot, const Vals &best) {
                        return better(best, rankForEviction(slot), slot);
                      });
  Val rank = warpMax(own[0]);
  Val slot = -warpMax(select(own[0] == rank, -own[1], INT32_MIN));
  store(makeVector({rank, slot}), candidates + warp.id() * 8);
  barrier();
  Vals best = none;
  for (int64_t i = 0; i < threads / warp.size; ++i) {
    Val candidate = load(vectorOf(2, i32()), candidates + i * 8);
    best = better(best, candidate[0], candidate[1]);
  }
  barrier();
  return best[1];
}

void Placement::placeMissing(bool maySpare) const {
  // In the experts' order, so that equal runs leave equal caches.
  Vals none = {constant(i32(), 0), constant(i32(), 0)};
  Vals counts = missing.fold(none, [&](Val expert, const Vals &last) {
    Val listed = last[0];
    Val spares = last[1];
    Val own = loadAt(i32(), slots, expert);
    Val slot = valueIf(own < 0, [&] { return findVictim(); }, own);
    Val isKept = slot >= 0;
    Val isListed = maySpare ? constant(integer(1), 1) : isKept;
    // Only this thread reads that slot's record again, so it needs no barrier.
    ifThen(threadId() == max(slot, 0) % threads, [&] {
      Val given = select(isKept, slot, keptSlots + spares);
      ifThen(isKept, [&] {
        directory.set(slot, Tag, -(firstKey + expert));
        directory.set(slot, Due, loadAt(i32(), dues, expert));
        history.set(expert, LastSlot, slot);
      });
      ifThen(own < 0, [&] { storeAt(given, slots, expert); });
      ifThen(isListed, [&] {
        misses.set(listed, MissedExpert, expert);
        misses.set(listed, MissSlot, given);
      });
    });
    return Vals{select(isListed, listed + 1, listed),
                select(isKept, spares, spares + 1)};
  });
  ifThen(threadId() == 0, [&] {
    store(counts[0], misses.base);
    count(offsetof(DirectoryHeader, misses), counts[0]);
    count(offsetof(DirectoryHeader, bytesMoved),
          wide(counts[0]) * cache.expertBytes());
    Val filled = inHeader(offsetof(DirectoryHeader, filledSlots));
    store(min(load(i32(), filled) + counts[0], keptSlots), filled);
  });
}

} // namespace moe::gen::cache
