// One block decides where a run's experts lie. Each miss costs it a pass over
// the directory, which is little beside the expert's trip over the link.

#include "State.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/Target/CachePolicy.h"

using namespace mlir;

namespace moe::gen {

using namespace cache;

int64_t ExpertCache::entryBytes() const { return Directory::recordBytes; }
int64_t ExpertCache::historyBytes() const {
  return History::bytesFor(experts());
}
int64_t ExpertCache::missesBytes() const { return Misses::bytesFor(experts()); }

static Val magnitude(Val number) { return max(number, -number); }

namespace {

class AdmitKernel {
public:
  AdmitKernel(Launch &launch, const ExpertCache &cache, Val tokens)
      : cache(cache), warp{cache.target.warpSize}, tokens(tokens),
        directory{launch.write(cache.directory)},
        history{launch.write(cache.history)},
        misses{launch.write(cache.misses)}, places(launch.write(cache.places)),
        slotBytes(load(i64(), inHeader(offsetof(DirectoryHeader, slotBytes)))),
        keptSlots(load(i32(), inHeader(offsetof(DirectoryHeader, keptSlots)))),
        now(load(i32(), inHeader(offsetof(DirectoryHeader, clock))) + 1),
        firstKey(load(i32(), history.base + offsetof(HistoryHeader, firstKey))),
        period(now - load(i32(), lastRun())),
        missWords(llvm::divideCeilSigned(cache.experts(), 32)),
        rows(sharedMemory(4 * cache.experts())),
        dues(sharedMemory(4 * cache.experts())),
        promised(sharedMemory(4 * cache.experts())),
        missBits(sharedMemory(4 * missWords)), uses(sharedMemory(4)),
        candidates(sharedMemory(8 * warps())) {}

  void emit(Val ids) const {
    countRows(ids);
    shareRange(cache.experts(), [&](Val expert) { lookUp(expert); });
    globalBarrier();
    // In the experts' order, so that equal runs leave equal caches.
    Vals counts = {constant(i32(), 0), constant(i32(), 0)};
    counts = forRange(0, missWords, 1, counts, [&](Val word, Vals outer) {
      Val bits = loadAt(i32(), missBits, word);
      outer.push_back(bits);
      Vals inner =
          forRange(0, countBits(bits), 1, outer, [&](Val, const Vals &last) {
            Val left = last[2];
            Val expert = word * 32 + countBits((left & -left) - 1);
            return Vals{last[0] + 1, place(expert, last[0], last[1]),
                        left & (left - 1)};
          });
      inner.pop_back();
      return inner;
    });
    ifThen(threadId() == 0, [&] { finish(counts[0]); });
  }

private:
  int64_t warps() const { return threads / warp.size; }
  Val inHeader(size_t offset) const { return directory.base + offset; }
  Val lastRun() const {
    return history.base + offsetof(HistoryHeader, lastRun);
  }
  static void shareRange(Val count, function_ref<void(Val)> body) {
    forRange(threadId(), count, threads, body);
  }

  void countRows(Val ids) const {
    shareRange(cache.experts(), [&](Val expert) { storeAt(0, rows, expert); });
    shareRange(missWords, [&](Val word) { storeAt(0, missBits, word); });
    store(0, uses);
    barrier();
    shareRange(tokens * cache.sort.getNumSlots(), [&](Val pair) {
      Val expert = loadAt(i32(), ids, pair) - cache.sort.getFirstExpert();
      ifThen(inRange(expert, cache.experts()),
             [&] { atomicAddInBlock(rows + expert * 4, 1); });
    });
    barrier();
  }

  /// Also renews the expert's forecast, whether it is used or not.
  void lookUp(Val expert) const {
    Val ownRows = loadAt(i32(), rows, expert);
    Popularity<Val> popularity = {wide(history.get(expert, Recent)),
                                  wide(history.get(expert, Lasting))};
    popularity = popularity.afterRun(wide(ownRows), wide(tokens));
    history.set(expert, Recent, popularity.recent);
    history.set(expert, Lasting, popularity.lasting);
    Val due =
        now +
        convert(popularity.expectWait(convertUnsigned(period, i64())), i32());
    storeAt(due, dues, expert);

    Val slot = history.get(expert, LastSlot);
    Val tag =
        valueIf(slot < keptSlots, [&] { return directory.get(slot, Tag); }, 0);
    Val hasSlot = magnitude(tag) == firstKey + expert;
    ifThen(hasSlot, [&] { directory.set(slot, Due, due); });
    storeAt(select(hasSlot, slot, -1), promised, expert);
    storeAt(select(hasSlot, wide(slot) * slotBytes, 0), places, expert);
    ifThen(ownRows > 0, [&] {
      atomicAddInBlock(uses, 1);
      ifThen(tag != firstKey + expert, [&] {
        atomicAddInBlock(missBits + expert / 32 * 4, 1 << (expert % 32));
      });
    });
  }

  /// The highest goes first; one that this run needs has -1. A slot that is
  /// long overdue belongs to a layer that no longer runs.
  Val rankForEviction(Val slot) const {
    Val tag = directory.get(slot, Tag);
    Val distance = magnitude(directory.get(slot, Due) - now) & INT32_MAX;
    Val expert = magnitude(tag) - firstKey;
    Val isOwn = inRange(expert, cache.experts());
    Val isNeeded = isOwn & (loadAt(i32(), rows, select(isOwn, expert, 0)) > 0);
    return select(tag == 0, INT32_MAX, select(isNeeded, -1, distance));
  }

  /// The lowest slot of the highest rank, or -1. All threads get it.
  Val findVictim() const {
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
    for (int64_t i = 0; i < warps(); ++i) {
      Val candidate = load(vectorOf(2, i32()), candidates + i * 8);
      best = better(best, candidate[0], candidate[1]);
    }
    barrier();
    return best[1];
  }

  /// Gives the number of spare slots that are now taken.
  Val place(Val expert, Val miss, Val spares) const {
    Val own = loadAt(i32(), promised, expert);
    Val slot = valueIf(own < 0, [&] { return findVictim(); }, own);
    Val isKept = slot >= 0;
    // Only this thread reads that slot's record again, so it needs no barrier.
    ifThen(threadId() == max(slot, 0) % threads, [&] {
      ifThen(isKept, [&] {
        directory.set(slot, Tag, -(firstKey + expert));
        directory.set(slot, Due, loadAt(i32(), dues, expert));
        history.set(expert, LastSlot, slot);
      });
      storeAt(wide(select(isKept, slot, keptSlots + spares)) * slotBytes,
              places, expert);
      misses.set(miss, MissedExpert, expert);
      misses.set(miss, KeptSlot, slot);
    });
    return select(isKept, spares, spares + 1);
  }

  void finish(Val missCount) const {
    int64_t expertBytes = 0;
    for (const CachedMatrix &cached : cache.matrices)
      expertBytes += cached.matrix.rows * cached.matrix.sourceRowBytes();
    auto add = [&](size_t offset, Val count) {
      store(load(i64(), inHeader(offset)) + count, inHeader(offset));
    };
    add(offsetof(DirectoryHeader, uses), load(i32(), uses));
    add(offsetof(DirectoryHeader, misses), missCount);
    add(offsetof(DirectoryHeader, bytesMoved), wide(missCount) * expertBytes);
    store(now, inHeader(offsetof(DirectoryHeader, clock)));
    store(now, lastRun());
    store(missCount, misses.base);
  }

  const ExpertCache &cache;
  Warp warp;
  Val tokens;
  Directory directory;
  History history;
  Misses misses;
  Val places;
  Val slotBytes, keptSlots, now, firstKey, period;
  int64_t missWords;
  /// In shared memory, for each expert. `promised` is its slot, or -1.
  Val rows, dues, promised, missBits;
  Val uses;
  /// Each warp's victim: its rank and its slot.
  Val candidates;
};

} // namespace

Launch admitExperts(const ExpertCache &cache, Buffer ids) {
  return {cache.sort.getLoc(),
          "admit_experts",
          {{.threads = threads}},
          plan::Grid::constant(1),
          [&](Launch &launch, Val tokens) {
            Val given = launch.read(ids);
            AdmitKernel(launch, cache, tokens).emit(given);
          }};
}

} // namespace moe::gen
