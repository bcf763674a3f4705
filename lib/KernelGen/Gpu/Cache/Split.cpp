#include "Split.h"

using namespace mlir;

namespace moe::gen::cache {

/// While slots are empty, a fetch evicts nothing and saves later misses.
static constexpr double fillingDiscount = 0.25;

static Val toFloat(Val number) { return convert(number, f32()); }

Split::Split(Launch &launch, const Placement &placement, const HostPairs &host)
    : launch(launch), placement(placement), host(host),
      cpuLead(
          load(f32(), placement.inHeader(offsetof(DirectoryHeader, cpuLead)))),
      isFilling(load(i32(), placement.inHeader(
                                offsetof(DirectoryHeader, filledSlots))) <
                placement.keptSlots),
      costs(sharedMemory(sizeof(MissCosts))),
      ranks(sharedMemory(4 * placement.cache.experts())),
      rowsFrom(sharedMemory(4 * placement.cache.experts())) {
  // Threads must agree, and the CPU may change the costs at any time.
  Type four = vectorOf(4, f32());
  ifThen(threadId() == threads - 1, [&] {
    Val isShared = load(i32(), placement.history.base +
                                   offsetof(HistoryHeader, isShared)) != 0;
    Val address = launch.read(host.mailbox) + offsetof(MailboxHeader, costs);
    auto read = [&] {
      return loadOrdered(four, address, kern::Ordering::Volatile);
    };
    storeAligned(valueIf(isShared, read, 0), costs);
  });
}

/// The link takes the experts that have the most rows, and among equals those
/// that are due again first. Gives the number of misses.
Val Split::rankMisses() const {
  auto rowsOf = [&](Val expert) {
    return loadAt(i32(), placement.rows, expert);
  };
  Vals zeros(2, constant(i32(), 0));
  shareRange(placement.cache.experts(), [&](Val expert) {
    Val rows = rowsOf(expert);
    auto rank = [&] {
      Vals sums =
          placement.missing.fold(zeros, [&](Val other, const Vals &last) {
            Val precedes =
                (rowsOf(other) > rows) |
                ((rowsOf(other) == rows) & placement.isSooner(other, expert));
            return Vals{select(precedes, last[0] + 1, last[0]),
                        select(precedes, last[1], last[1] + rowsOf(other))};
          });
      storeAt(sums[1], rowsFrom, sums[0]);
      return sums[0];
    };
    storeAt(valueIf(placement.missing.contains(expert), rank, -1), ranks,
            expert);
  });
  return placement.missing.size();
}

Val Split::countForLink(Val misses) const {
  auto bytes = static_cast<double>(placement.cache.expertBytes());
  auto cost = [&](size_t offset) { return load(f32(), costs + offset); };
  Val link = cost(offsetof(MissCosts, link)) * bytes;
  Val cpuExpert = cost(offsetof(MissCosts, cpuExpert)) * bytes;
  Val cpuRow = cost(offsetof(MissCosts, cpuRow)) * bytes;
  Val cpuRequest = cost(offsetof(MissCosts, cpuRequest));
  auto cpuWork = [&](Val fetched, Val rows) {
    return toFloat(misses - fetched) * cpuExpert + toFloat(rows) * cpuRow;
  };

  Val discounted = select(isFilling, link * fillingDiscount, link);
  Vals best = {misses, toFloat(misses) * discounted, constant(i32(), 0)};
  best = forRange(0, misses, 1, best, [&](Val fetched, const Vals &last) {
    Val rows = loadAt(i32(), rowsFrom, fetched);
    Val time =
        max(toFloat(fetched) * discounted, cpuRequest + cpuWork(fetched, rows));
    Val wins = (time < last[1]) & (rows <= host.mostRows);
    return Vals{select(wins, fetched, last[0]), select(wins, time, last[1]),
                select(wins, rows, last[2])};
  });

  // A faster CPU would take every single miss, and the cache would go stale. So
  // the link also gets its share over time.
  Val turn = link + cpuExpert + cpuRow;
  Val lead = cpuLead + cpuWork(best[0], best[2]) - toFloat(best[0]) * link;
  lead = min(max(lead, -turn), turn * 2);
  Val isOwed = (lead >= turn) & (best[0] < misses) & (placement.keptSlots > 0);
  ifThen(threadId() == 0, [&] {
    store(select(isOwed, lead - turn, lead),
          placement.inHeader(offsetof(DirectoryHeader, cpuLead)));
  });
  return select(isOwed, best[0] + 1, best[0]);
}

void Split::divideMisses() {
  Val misses = rankMisses();
  barrier();
  cut = countForLink(misses);
  shareRange(placement.cache.experts(), [&](Val expert) {
    ifThen(loadAt(i32(), ranks, expert) >= cut,
           [&] { placement.missing.erase(expert); });
  });
  ifThen(threadId() == 0, [&] {
    Val experts = misses - cut;
    Val rows =
        valueIf(experts > 0, [&] { return loadAt(i32(), rowsFrom, cut); }, 0);
    storeAligned(makeVector({rows, experts}), launch.write(host.pairs));
    placement.count(offsetof(DirectoryHeader, misses), experts);
    placement.count(offsetof(DirectoryHeader, computedOnCpu), experts);
  });
}

void Split::listPairs(Val ids, Val pairCount) const {
  const ExpertCache &cache = placement.cache;
  auto isOnHost = [&](Val id) {
    Val expert = id - cache.sort.getFirstExpert();
    Val isValid = inRange(expert, cache.experts());
    return isValid & (loadAt(i32(), ranks, select(isValid, expert, 0)) >= cut);
  };
  Val share = ceilDiv(pairCount, threads);
  Val first = threadId() * share;
  Val end = min(first + share, pairCount);
  Val own = forRange(first, end, 1, {0}, [&](Val pair, const Vals &last) {
    return Vals{last[0] + select(isOnHost(loadAt(i32(), ids, pair)), 1, 0)};
  })[0];

  Warp warp{cache.target.warpSize};
  Val upToOwn = warp.prefixSum(own);
  Val warpSums = sharedMemory(4 * threads / warp.size);
  Val warpId = warp.id();
  ifThen(warp.lane() == warp.size - 1,
         [&] { storeAt(upToOwn, warpSums, warpId); });
  barrier();
  Vals row =
      forRange(0, warpId, 1, {upToOwn - own}, [&](Val other, const Vals &last) {
        return Vals{last[0] + loadAt(i32(), warpSums, other)};
      });

  forRange(first, end, 1, row, [&](Val pair, const Vals &last) {
    Val id = loadAt(i32(), ids, pair);
    Val isGiven = isOnHost(id);
    storeAt(select(isGiven, -1, id), launch.write(host.ownIds), pair);
    storeAt(select(isGiven, last[0], -1), launch.write(host.rowOfPair), pair);
    ifThen(isGiven,
           [&] { PairList{launch.write(host.pairs)}.set(last[0], 0, pair); });
    return Vals{select(isGiven, last[0] + 1, last[0])};
  });
}

} // namespace moe::gen::cache
