// A job is 16 rows of one matrix of a missed expert. Its block copies them over
// the link in wide, aligned pieces, since packing reads single bytes. Then its
// warps share their depth.

#include "State.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/TilePacker.h"

using namespace mlir;

namespace moe::gen {

using namespace cache;

static constexpr int pieceBytes = 16;
/// The link carries a line in one packet, if one load asks for all of it.
static constexpr int lineBytes = 128;
static constexpr int64_t threadsPerRow = threads / tileRows;
static constexpr int64_t piecesInFlight = 6;
/// A copy should still be in the second-level cache when it is packed. Wide
/// rows get fewer blocks, each of which has as many bytes in flight.
static constexpr int64_t mostScratchBytes = 4 << 20;
static constexpr int64_t leastBlocks = 32;

/// A row keeps its misalignment.
static int64_t countPieces(const PackedMatrix &matrix) {
  int64_t bytes = matrix.sourceRowBytes();
  return bytes % pieceBytes ? bytes / pieceBytes + 2 : bytes / pieceBytes;
}

static int64_t scratchPerBlock(const ExpertCache &cache) {
  int64_t pieces = 0;
  for (const CachedMatrix &cached : cache.matrices)
    pieces = std::max(pieces, countPieces(cached.matrix));
  return tileRows * pieces * pieceBytes;
}

static int64_t jobsPerExpert(const ExpertCache &cache) {
  int64_t jobs = 0;
  for (const CachedMatrix &cached : cache.matrices)
    jobs += cached.matrix.tilesPerColumn();
  return jobs;
}

/// The blocks' scratch memory follows the list.
static int64_t listBytes(const ExpertCache &cache) {
  return static_cast<int64_t>(
      llvm::alignTo(Misses::bytesFor(cache.experts()), cache.target.alignment));
}

int64_t ExpertCache::arrivalsBytes(int64_t blocks) const {
  return listBytes(*this) + blocks * scratchPerBlock(*this);
}

int64_t countFetchBlocks(const ExpertCache &cache, int64_t maxTokens) {
  int64_t mostMisses =
      std::min(cache.experts(), maxTokens * cache.sort.getNumSlots());
  return std::min(
      {mostMisses * jobsPerExpert(cache),
       int64_t{2} * cache.target.multiprocessors,
       std::max(mostScratchBytes / scratchPerBlock(cache), leastBlocks)});
}

static bool packAlike(const PackedMatrix &a, const PackedMatrix &b) {
  auto describe = [](const PackedMatrix &m) {
    return std::tuple(m.tile.format, m.tile.depth, m.tile.atom.element, m.rows,
                      m.columns, m.tilesPerWarp, m.resultOrder);
  };
  return describe(a) == describe(b);
}

namespace {

class FetchKernel {
public:
  FetchKernel(Launch &launch, const ExpertCache &cache, Buffer arrivals)
      : launch(launch), cache(cache), warp{cache.target.tileLanes()},
        directory{launch.write(cache.directory)},
        misses{launch.write(arrivals)},
        copy(misses.base +
             (listBytes(cache) + wide(blockId()) * scratchPerBlock(cache))) {}

  void emit() const {
    int64_t jobs = jobsPerExpert(cache);
    Val end = load(i32(), misses.base) * jobs;
    forRange(blockId(), end, blockCount(), [&](Val job) {
      Val expert = misses.get(job / jobs, MissedExpert);
      Val slot = misses.get(job / jobs, MissSlot);
      Val tile = job % jobs;
      ifThen((tile == 0) & (threadId() == 0), [&] { vouchFor(slot); });
      for (ArrayRef<CachedMatrix> rest = cache.matrices; !rest.empty();) {
        // Gate and up mostly share their code.
        ArrayRef<CachedMatrix> alike =
            rest.take_while([&](const CachedMatrix &cached) {
              return packAlike(cached.matrix, rest.front().matrix);
            });
        rest = rest.drop_front(alike.size());
        int64_t tiles =
            alike.front().matrix.tilesPerColumn() * std::ssize(alike);
        ifThen(inRange(tile, tiles), [&] { fetch(alike, expert, slot, tile); });
        tile = tile - tiles;
      }
      globalBarrier();
    });
  }

private:
  /// Whoever reads the tag runs after this launch has ended.
  void vouchFor(Val slot) const {
    ifThen(slot < load(i32(),
                       directory.base + offsetof(DirectoryHeader, keptSlots)),
           [&] { directory.set(slot, Tag, -directory.get(slot, Tag)); });
  }

  void fetch(ArrayRef<CachedMatrix> alike, Val expert, Val slot,
             Val tile) const {
    const PackedMatrix &matrix = alike.front().matrix;
    Val rowTile = tile % matrix.tilesPerColumn();
    auto choose = [&](function_ref<Val(const CachedMatrix &)> partOf) {
      Val chosen = partOf(alike.front());
      for (size_t i = 1; i < alike.size(); ++i)
        chosen = select(tile / matrix.tilesPerColumn() == i, partOf(alike[i]),
                        chosen);
      return chosen;
    };
    Val source =
        choose([&](auto &cached) { return launch.read(cached.source); });
    Val firstRow = choose([&](auto &cached) {
      return wide(expert) * cached.expertRows + cached.firstRow;
    });
    Val start = offsetOfSlot(directory, slot) +
                choose([](auto &cached) { return wide(cached.offsetInSlot); });
    auto offsetOf = [&](Val row) {
      return (firstRow + min(matrix.sourceRow(rowTile, row), matrix.rows - 1)) *
             matrix.sourceRowBytes();
    };
    auto copyOf = [&](Val row) {
      return copy + row * (countPieces(matrix) * pieceBytes);
    };

    Val ownRow = threadId() / threadsPerRow;
    copyRow(matrix, source, offsetOf(ownRow), copyOf(ownRow));
    globalBarrier();
    auto dataOf = [&](Val row) {
      return copyOf(row) + offsetOf(row) % pieceBytes;
    };
    pack({matrix, launch.write(cache.slots) + start, rowTile, dataOf});
  }

  /// Pieces outside the row repeat the nearest one.
  static void copyRow(const PackedMatrix &matrix, Val source, Val offset,
                      Val target) {
    Val skipped = offset % pieceBytes;
    Val last =
        convert((skipped + matrix.sourceRowBytes() - 1) / pieceBytes, i32());
    Val start = source + (offset - skipped);
    Val bits = kern::LowBitsOp::create(builder(), start.value()).getResult();
    Val early = (bits & (lineBytes - 1)) / pieceBytes;
    int64_t mostPieces = countPieces(matrix) + lineBytes / pieceBytes - 1;
    // The fewest trips, with as few loads in each as that allows.
    int64_t loads = llvm::divideCeilSigned(mostPieces, threadsPerRow);
    int64_t batch = llvm::divideCeilSigned(
        loads, llvm::divideCeilSigned(loads, piecesInFlight));
    forRange(threadId() % threadsPerRow - early, last + 1,
             batch * threadsPerRow, [&](Val first) {
               Vals positions;
               Vals pieces;
               for (int64_t i = 0; i < batch; ++i) {
                 positions.push_back(
                     min(max(first + i * threadsPerRow, 0), last) * pieceBytes);
                 pieces.push_back(loadAligned(vectorOf(pieceBytes / 4, i32()),
                                              start + positions.back()));
               }
               for (auto [piece, position] : llvm::zip(pieces, positions))
                 storeAligned(piece, target + position);
             });
  }

  void pack(const TilePacker &packer) const {
    int warps = threads / warp.size;
    Vals bounds = packer.packSteps(warp.id(), warps);
    if (bounds.empty())
      return;
    Val shared = sharedMemory(std::ssize(bounds) * threads * 4);
    for (auto [i, bound] : llvm::enumerate(bounds))
      storeAt(bound, shared, threadId() + i * threads);
    barrier();
    ifThen(warp.id() == 0, [&] {
      for (auto [i, bound] : llvm::enumerate(bounds))
        for (int other = 1; other < warps; ++other)
          bound =
              max(bound, loadAt(i32(), shared,
                                threadId() + other * warp.size + i * threads));
      packer.storeRoots(bounds);
    });
  }

  Launch &launch;
  const ExpertCache &cache;
  Warp warp;
  Directory directory;
  Misses misses;
  /// The block's part of the scratch memory.
  Val copy;
};

} // namespace

Launch fetchExperts(const ExpertCache &cache, Buffer arrivals, int64_t blocks) {
  return {cache.sort.getLoc(),
          "fetch_experts",
          {{.threads = threads}},
          plan::Grid::constant(blocks),
          [&](Launch &launch, Val) {
            FetchKernel(launch, cache, arrivals).emit();
          }};
}

} // namespace moe::gen
