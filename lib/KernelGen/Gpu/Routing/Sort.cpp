// A stable counting sort of (token, slot) pairs by expert.
//
// Every block counts all the ids, which costs less than a second launch would,
// and then places its own share. It keeps a histogram for the pairs before its
// share, one for each of its warps, and one for the pairs after.

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Gpu/Routing.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int64_t mostBlocks = 128;
constexpr int mostWarps = 32;
constexpr int loadsInFlight = 16;

/// The two prefix sums over the block need a few words too.
int64_t mostCounters(const Target &target) {
  return std::min(40 * 1024, target.sharedBytesPerBlock / 4 - 3 * mostWarps);
}

struct SortShape {
  Warp warp;
  int64_t firstExpert;
  int64_t experts;
  int warps;
  /// Otherwise all of `mostBlocks` share the pairs, however many those are.
  bool hasThreadForEachPair;

  SortShape(const Target &target, SortOp sort, int64_t maxPairs)
      : warp{target.warpSize},
        firstExpert(static_cast<int64_t>(sort.getFirstExpert())),
        experts(static_cast<int64_t>(sort.getExperts())),
        warps(std::min(mostWarps, target.threadsPerBlock / warp.size)) {
    while (warps > 1 && histograms() * experts > mostCounters(target))
      warps /= 2;
    hasThreadForEachPair = maxPairs <= mostBlocks * threads();
  }
  int threads() const { return warps * warp.size; }
  int histograms() const { return warps + 2; }
  Val pairsPerWarp(Val pairs) const {
    return hasThreadForEachPair
               ? Val(warp.size)
               : ceilDiv(pairs, mostBlocks * threads()) * warp.size;
  }
};

class SortKernel {
public:
  SortKernel(Launch &launch, const SortShape &shape, const SortedPairs &sorted,
             Val ids, Val pairs)
      : launch(launch), shape(shape), warp(shape.warp), sorted(sorted),
        ids(ids), pairs(pairs), pairsPerWarp(shape.pairsPerWarp(pairs)),
        firstPair(blockId() * shape.warps * pairsPerWarp),
        counters(sharedMemory(4 * shape.experts * shape.histograms())) {}

  void emit(bool idsAreSettled) {
    forRange(threadId(), shape.experts * shape.histograms(), shape.threads(),
             [&](Val index) { storeAt(0, counters, index); });
    barrier();
    if (!idsAreSettled)
      awaitPredecessor();
    count();
    barrier();
    Val validPairs = scan(/*awaits=*/idsAreSettled);
    barrier();
    scatter(validPairs);
    if (sorted.flags)
      forRange(blockId() * shape.threads() + threadId(), sorted.flagCount,
               blockCount() * shape.threads(),
               [&](Val flag) { storeAt(0, launch.write(sorted.flags), flag); });
  }

private:
  Val counter(Val histogram, Val expert) const {
    return counters + (histogram * shape.experts + expert) * 4;
  }

  /// The expert of a pair, or -1 if its id is invalid or it is past `end`.
  Val idOf(Val pair, Val end) const {
    Val id = loadAt(i32(), ids, min(pair, end - 1)) - shape.firstExpert;
    return select((pair < end) & inRange(id, shape.experts), id, -1);
  }

  /// Counts every `stride`th pair from `begin` to `end`, `batch` at a time.
  void countRange(Val histogram, Val begin, Val end, int stride,
                  int batch) const {
    forRange(begin, end, stride * batch, [&](Val first) {
      Vals experts;
      for (int i = 0; i < batch; ++i)
        experts.push_back(idOf(first + i * stride, end));
      for (Val expert : pin(experts))
        ifThen(expert >= 0,
               [&] { atomicAddInBlock(counter(histogram, expert), 1); });
    });
  }

  void count() const {
    Val own = firstPair + warp.id() * pairsPerWarp;
    countRange(warp.id() + 1, own + warp.lane(), min(own + pairsPerWarp, pairs),
               warp.size, 1);
    countRange(0, threadId(), min(firstPair, pairs), shape.threads(),
               loadsInFlight);
    countRange(shape.warps + 1,
               firstPair + shape.warps * pairsPerWarp + threadId(), pairs,
               shape.threads(), loadsInFlight);
  }

  /// The sum of `value` over the lower threads, and over all of them.
  std::pair<Val, Val> blockPrefixSum(Val value) const {
    Val warpTotals = sharedMemory(int64_t{4} * shape.warps);
    Val inWarp = warp.prefixSum(value);
    Val ownWarp = warp.id();
    ifThen(warp.lane() == warp.size - 1,
           [&] { storeAt(inWarp, warpTotals, ownWarp); });
    barrier();
    Val lower = 0;
    Val all = 0;
    for (int first = 0; first < shape.warps; first += warp.size) {
      Val other = first + warp.lane();
      Val total = loadAt(i32(), warpTotals, min(other, shape.warps - 1));
      lower = lower + select(other < ownWarp, total, 0);
      all = all + select(other < shape.warps, total, 0);
    }
    return {warp.sum(lower) + inWarp - value, warp.sum(all)};
  }

  Val tilesOf(Val rows) const {
    return sorted.tiles ? ceilDiv(rows, sorted.tileHeight) : Val(0);
  }

  /// Leaves each expert's first row in histogram 0, and in a warp's histogram
  /// the rows that come before the warp's. Returns the number of valid pairs.
  Val scan(bool awaits) const {
    int64_t share = llvm::divideCeilSigned(shape.experts, shape.threads());
    Val first = threadId() * share;
    Val end = min(first + share, shape.experts);
    Val last = shape.histograms() - 1;

    Vals own = forRange(first, end, 1, {0, 0}, [&](Val expert, Vals sums) {
      Vals counts;
      for (int histogram = 0; histogram < shape.histograms(); ++histogram)
        counts.push_back(load(i32(), counter(histogram, expert)));
      Val rows = counts.front();
      for (int histogram = 1; histogram <= shape.warps; ++histogram) {
        store(rows, counter(histogram, expert));
        rows = rows + counts[histogram];
      }
      rows = rows + counts.back();
      store(rows, counter(last, expert));
      return Vals{sums[0] + rows, sums[1] + tilesOf(rows)};
    });
    auto [firstRow, allRows] = blockPrefixSum(own[0]);
    auto [firstTile, allTiles] = blockPrefixSum(own[1]);
    if (awaits)
      awaitPredecessor();

    forRange(first, end, 1, {firstRow, firstTile}, [&](Val expert, Vals next) {
      Val rows = load(i32(), counter(last, expert));
      store(next[0], counter(0, expert));
      ifThen(blockId() == 0, [&] { publish(expert, next[0], rows, next[1]); });
      return Vals{next[0] + rows, next[1] + tilesOf(rows)};
    });
    if (sorted.tiles)
      ifThen((blockId() == 0) & (threadId() == 0), [&, &total = allTiles] {
        storeAligned(makeVector({total, 0}), launch.write(sorted.tiles));
      });
    return allRows;
  }

  void publish(Val expert, Val firstRow, Val rows, Val firstTile) const {
    if (sorted.counts)
      storeAt(rows, launch.write(sorted.counts), expert);
    if (!sorted.tiles)
      return;
    Val entry = makeVector({expert, firstRow, rows, firstTile});
    forRange(firstTile, firstTile + tilesOf(rows), 1, [&](Val tile) {
      storeAligned(entry,
                   launch.write(sorted.tiles) + (tile + 1) * tileEntryBytes);
    });
  }

  void scatter(Val validPairs) const {
    Val ownWarp = warp.id();
    Val order = launch.write(sorted.order);
    Val position = launch.write(sorted.position);
    forRange(0, pairsPerWarp, warp.size, [&](Val offset) {
      Val pair = firstPair + ownWarp * pairsPerWarp + offset + warp.lane();
      Val id = idOf(pair, pairs);
      // Without an instruction for it, matching costs a vote for each bit.
      Val peers =
          warp.matchingLanes(id & (llvm::NextPowerOf2(shape.experts) - 1));
      Val lowerPeers = countLanes(peers & warp.lowerLanes());
      Val expert = max(id, 0);
      Val earlier = load(i32(), counter(ownWarp + 1, expert));
      Val row = load(i32(), counter(0, expert)) + earlier + lowerPeers;
      warpBarrier();
      ifThen(id >= 0, [&] {
        storeAt(pair, order, row);
        ifThen(lowerPeers == 0, [&] {
          store(earlier + countLanes(peers), counter(ownWarp + 1, expert));
        });
      });
      warpBarrier();
      ifThen(pair < pairs, [&] {
        storeAt(select(id >= 0, row, -1), position, pair);
        ifThen(pair >= validPairs, [&] { storeAt(-1, order, pair); });
      });
    });
  }

  Launch &launch;
  const SortShape &shape;
  Warp warp;
  const SortedPairs &sorted;
  Val ids, pairs, pairsPerWarp, firstPair, counters;
};

} // namespace

plan::Affine tileTableSize(SortOp sort, int tileHeight) {
  auto experts = static_cast<int64_t>(sort.getExperts());
  return {
      (experts + 1) * tileEntryBytes,
      llvm::divideCeilSigned(sort.getNumSlots() * tileEntryBytes, tileHeight)};
}

Launch sortPairs(const Target &target, SortOp sort, Buffer ids,
                 const SortedPairs &sorted, int64_t maxTokens,
                 bool idsAreSettled) {
  int64_t slots = sort.getNumSlots();
  SortShape shape(target, sort, maxTokens * slots);
  return {sort.getLoc(),
          "sort_pairs",
          {{.threads = shape.threads(), .residentBlocks = 1},
           /*awaitsItself=*/true},
          shape.hasThreadForEachPair ? plan::Grid{slots, shape.threads()}
                                     : plan::Grid::constant(mostBlocks),
          [&](Launch &launch, Val tokens) {
            SortKernel(launch, shape, sorted, launch.read(ids), tokens * slots)
                .emit(idsAreSettled);
          }};
}

} // namespace moe::gen
