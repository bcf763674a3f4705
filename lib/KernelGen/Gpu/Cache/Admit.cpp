// Which experts a run wants: those of its ids, or those that it will likely
// have.

#include "Split.h"

using namespace mlir;

namespace moe::gen {

using namespace cache;

int64_t ExpertCache::expertBytes() const {
  int64_t bytes = 0;
  for (const CachedMatrix &cached : matrices)
    bytes += cached.matrix.rows * cached.matrix.sourceRowBytes();
  return bytes;
}
int64_t ExpertCache::entryBytes() const { return Directory::recordBytes; }
int64_t ExpertCache::historyBytes() const {
  return History::bytesFor(experts());
}

static void countRows(const Placement &placement, Val ids, Val pairs) {
  const ExpertCache &cache = placement.cache;
  shareRange(cache.experts(),
             [&](Val expert) { storeAt(0, placement.rows, expert); });
  barrier();
  shareRange(pairs, [&](Val pair) {
    Val expert = loadAt(i32(), ids, pair) - cache.sort.getFirstExpert();
    ifThen(inRange(expert, cache.experts()),
           [&] { atomicAddInBlock(placement.rows + expert * 4, 1); });
  });
  barrier();
}

/// Also renews every expert's popularity, whether it is used or not.
static void findMisses(const Placement &placement, Val tokens, Val uses) {
  shareRange(placement.cache.experts(), [&](Val expert) {
    Val rows = loadAt(i32(), placement.rows, expert);
    Popularity<Val> popularity =
        placement.getPopularity(expert).afterRun(wide(rows), wide(tokens));
    placement.history.set(expert, Recent, popularity.recent);
    placement.history.set(expert, Lasting, popularity.lasting);
    Val isCached = placement.lookUp(expert, popularity);
    ifThen(rows > 0, [&] {
      atomicAddInBlock(uses, 1);
      ifThen(!isCached, [&] { placement.missing.insert(expert); });
    });
  });
  globalBarrier();
}

Launch admitExperts(const ExpertCache &cache, Buffer ids, Buffer places,
                    Buffer arrivals, const HostPairs *host) {
  auto body = [&](Launch &launch, Val tokens) {
    Val given = launch.read(ids);
    Val pairs = tokens * cache.sort.getNumSlots();
    Placement placement(launch, cache, arrivals, tokens);
    std::optional<Split> split;
    if (host)
      split.emplace(launch, placement, *host);
    Val uses = sharedMemory(4);
    store(0, uses);

    countRows(placement, given, pairs);
    findMisses(placement, tokens, uses);
    if (split) {
      split->divideMisses();
      split->listPairs(given, pairs);
    }
    placement.placeMissing(/*maySpare=*/true);
    barrier();
    shareRange(cache.experts(), [&](Val expert) {
      Val slot = max(loadAt(i32(), placement.slots, expert), 0);
      storeAt(offsetOfSlot(placement.directory, slot), launch.write(places),
              expert);
    });
    ifThen(threadId() == 0, [&] {
      placement.count(offsetof(DirectoryHeader, uses), load(i32(), uses));
      store(placement.now,
            placement.inHeader(offsetof(DirectoryHeader, clock)));
      store(placement.now,
            placement.history.base + offsetof(HistoryHeader, lastRun));
      store(placement.firstKey,
            placement.inHeader(offsetof(DirectoryHeader, previousKey)));
    });
  };
  return {cache.sort.getLoc(),
          "admit_experts",
          {{.threads = threads}},
          plan::Grid::constant(1),
          body};
}

/// Attention and the link both take longer with more tokens for each expert, so
/// their number stands for how many experts arrive meanwhile.
static Val countForeseen(const ExpertCache &cache, Val tokens) {
  return tokens * cache.sort.getNumSlots() / (2 * cache.experts());
}

Launch foreseeExperts(const ExpertCache &cache, Buffer arrivals) {
  auto body = [&](Launch &launch, Val tokens) {
    Placement placement(launch, cache, arrivals, tokens);
    ExpertSet absent(cache.experts());
    barrier();
    shareRange(cache.experts(), [&](Val expert) {
      storeAt(1, placement.rows, expert);
      ifThen(!placement.lookUp(expert, placement.getPopularity(expert)),
             [&] { absent.insert(expert); });
    });
    barrier();
    shareRange(cache.experts(), [&](Val expert) {
      Val rank = absent.fold({0}, [&](Val other, const Vals &last) {
        return Vals{
            select(placement.isSooner(other, expert), last[0] + 1, last[0])};
      })[0];
      ifThen(absent.contains(expert) & (rank < countForeseen(cache, tokens)),
             [&] { placement.missing.insert(expert); });
    });
    globalBarrier();
    placement.placeMissing(/*maySpare=*/false);
  };
  return {cache.sort.getLoc(),
          "foresee_experts",
          {{.threads = threads}},
          plan::Grid::constant(1),
          body};
}

} // namespace moe::gen
