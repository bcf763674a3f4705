// The grouped matvec. A block makes 16 results of one (token, slot) pair, or of
// all the slots of a token when it also sums them. Its warps split the depth.

#include "WarpMatvec.h"

#include "moe/KernelGen/Gpu/RowScale.h"
#include "moe/KernelGen/Gpu/Warp.h"

using namespace mlir;

namespace moe::gen {
namespace {

int mostWarps() { return 1024 / warpSize(); }

struct MatvecShape {
  int64_t slots;      ///< Of one block.
  int64_t warpSlots;  ///< Those that its warps work on at once.
  int64_t slices = 1; ///< The warps that share a slot's depth.
  int64_t tilesPerSlice;
  int64_t batch; ///< The tiles that a warp has in flight.

  MatvecShape(const Matmul &matmul, const MatvecOptions &options)
      : slots(options.slotSum ? matmul.slots() : 1),
        warpSlots(llvm::divideCeilSigned(
            slots, llvm::divideCeilSigned(slots, mostWarps()))) {
    const PackedMatrix &matrix = matmul.matrices.front();

    int64_t warpsPerSlice =
        options.typicalTokens * matmul.slots() * matrix.tilesPerColumn();
    int64_t wanted = llvm::divideCeilSigned(options.warps, warpsPerSlice);
    int64_t most = std::min(target().matvecThreads() / warpSize() / warpSlots,
                            matrix.depthSteps());
    for (int64_t count = 1; count <= most && slices < wanted; ++count) {
      int64_t idle = (count - matrix.depthSteps() % count) % count;
      if (idle <= matrix.depthSteps() / 8)
        slices = count;
    }
    tilesPerSlice = llvm::divideCeilSigned(matrix.depthSteps(), slices);

    int64_t words = int64_t{4} * matrix.tile.atom.quartersPerLane();
    for (const PackedMatrix &each : matmul.matrices)
      words += each.tile.words;
    int64_t wordsInFlight = threads() > 512 ? 40 : 64;
    // Decoding to f16 holds more factors.
    if (matrix.tile.atom.isF16)
      wordsInFlight = 32;
    batch = std::clamp<int64_t>(wordsInFlight / words, 1, tilesPerSlice);
    while (tilesPerSlice % batch != 0)
      --batch;
  }
  int threads() const {
    return static_cast<int>(warpSlots * slices) * warpSize();
  }
};

class MatvecKernel {
public:
  MatvecKernel(Launch &launch, const Matmul &matmul,
               const MatvecOptions &options, const MatvecShape &shape,
               Val tokens)
      : launch(launch), matmul(matmul), options(options), shape(shape),
        matrix(matmul.matrices.front()), atom(matrix.tile.atom),
        partials(sharedMemory(shape.slots * shape.slices * tileRows * 4 *
                              std::ssize(matmul.matrices))) {
    if (atom.isF16)
      inputRoots = sharedMemory(shape.slots * shape.slices * 4);
    // Pairs vary fastest, so those that share an expert find it in the cache.
    Val groups = tokens * (matmul.slots() / shape.slots);
    firstPair = blockId() % groups * shape.slots;
    rowTile = blockId() / groups;
  }

  void emit() {
    if (options.ids && !options.idsAreSettled)
      awaitOnce();
    Val warp = warpId();
    if (options.router)
      reroute(warp);
    for (int64_t first = 0; first < shape.slots; first += shape.warpSlots) {
      // A spare warp repeats the last slot, and stores the same sums again.
      Val slot = min(first + warp / shape.slices, shape.slots - 1);
      multiply(slot, warp % shape.slices);
    }
    finish();
  }

private:
  void awaitOnce() {
    if (!std::exchange(hasAwaited, true))
      awaitPredecessor();
  }

  void reroute(Val warp) {
    routedIds = sharedMemory(4 * matmul.slots());
    if (llvm::is_contained(matmul.extras, options.router->weights))
      routedWeights = sharedMemory(4 * matmul.slots());
    ifThen(warp == 0, [&] {
      routeToken(launch, *options.router, firstPair / matmul.slots(), routedIds,
                 routedWeights);
    });
    barrier();
  }

  /// The pair's expert, or 0 in place of an invalid id, and whether it is
  /// valid.
  std::pair<Val, Val> expertOf(Val pair) const {
    Val id = 0;
    if (options.router)
      id = loadAt(i32(), routedIds, pair % matmul.slots());
    else if (options.ids)
      id = loadAt(i32(), launch.read(options.ids), pair);
    id = id - matmul.firstExpert();
    Val valid = inRange(id, matmul.experts());
    return {select(valid, id, 0), valid};
  }

  Val partial(Val slot, Val slice, size_t matrixIndex, Val row) const {
    Val tile = (slot * shape.slices + slice) * matmul.matrices.size();
    return partials + ((tile + matrixIndex) * tileRows + row) * 4;
  }

  void multiply(Val slot, Val slice) {
    Val pair = firstPair + slot;
    Val expert = expertOf(pair).first;
    Val inputRow = matmul.sharesInput() ? pair / matmul.slots() : pair;
    Val input = matmul.input.rowAt(launch.read(matmul.input.buffer), inputRow,
                                   matrix.columns);
    WarpMatvec product(launch, matmul,
                       {expert, rowTile, slice * shape.tilesPerSlice,
                        shape.tilesPerSlice, shape.batch});
    awaitOnce();
    Val root = product.multiply(input, [&](size_t m, Val row, Val sum) {
      store(sum, partial(slot, slice, m, row));
    });
    if (atom.isF16)
      ifThen(laneId() == 0,
             [&] { storeAt(root, inputRoots, slot * shape.slices + slice); });
  }

  /// A thread finishes one row of one slot. Its loads go before the barrier.
  void finish() {
    Val row = threadId() % tileRows;
    Val slot = min(threadId() / tileRows, shape.slots - 1);
    Val pair = firstPair + slot;
    auto [expert, valid] = expertOf(pair);
    Val column = matrix.sourceRow(rowTile, row);
    Val resultIndex = wide(firstPair / shape.slots) * matrix.rows +
                      min(column, matrix.rows - 1);
    Vals columnExtras = matmul.loadColumnExtras(launch, expert, column);
    Vals weightRoots = matmul.loadWeightRoots(
        launch, expert, matrix.resultPosition(rowTile, row));
    Vals pairExtras =
        routedWeights ? matmul.loadPairExtras(
                            launch, pair, options.router->weights,
                            loadAt(f32(), routedWeights, pair % matmul.slots()))
                      : matmul.loadPairExtras(launch, pair);
    SlotSum slotSum = options.slotSum.value_or(SlotSum());
    Vals factors = loadEach(slotSum.factors, pair);
    Vals addends = loadEach(slotSum.addends, resultIndex);
    barrier();

    Vals sums;
    for (size_t m = 0; m < matmul.matrices.size(); ++m) {
      Val sum;
      for (int slice = 0; slice < shape.slices; ++slice) {
        Val term = load(f32(), partial(slot, slice, m, row));
        if (atom.isF16)
          term = restore(term,
                         weightRoots[m] * loadAt(f32(), inputRoots,
                                                 slot * shape.slices + slice));
        sum = sum ? sum + term : term;
      }
      sums.push_back(sum);
    }
    Val value = matmul.finish(sums, columnExtras, pairExtras);
    for (Val factor : factors)
      value = value * factor;
    value = sumSlots(select(valid, value, 0));
    for (Val addend : addends)
      value = value + addend;
    ifThen((threadId() < tileRows) & (column < matrix.rows), [&] {
      storeAt(convert(value, matmul.result.element()),
              launch.write(matmul.result.buffer), resultIndex);
    });
  }

  Vals loadEach(ArrayRef<Buffer> buffers, Val index) const {
    Vals values;
    for (Buffer buffer : buffers)
      values.push_back(loadAt(f32(), launch.read(buffer), index));
    return values;
  }

  /// Gives the first 16 threads their row's sum over the slots.
  Val sumSlots(Val value) const {
    if (shape.slots == 1)
      return value;
    Val terms = sharedMemory(int64_t{4} * shape.threads());
    storeAt(value, terms, threadId());
    barrier();
    auto addOthers = [&] {
      Val sum = value;
      for (int slot = 1; slot < shape.slots; ++slot)
        sum = sum + loadAt(f32(), terms, slot * tileRows + threadId());
      return sum;
    };
    return valueIf(threadId() < tileRows, addOthers, 0);
  }

  Launch &launch;
  const Matmul &matmul;
  const MatvecOptions &options;
  const MatvecShape &shape;
  const PackedMatrix &matrix;
  const MatrixAtom &atom;
  Val partials, inputRoots, firstPair, rowTile;
  Val routedIds, routedWeights;
  bool hasAwaited = false;
};

} // namespace

Launch groupedMatvec(const Matmul &matmul, const MatvecOptions &options) {
  MatvecShape shape(matmul, options);
  plan::Grid grid{matmul.slots() / shape.slots *
                  matmul.matrices.front().tilesPerColumn()};
  return {matmul.op.getLoc(),
          options.slotSum ? "matvec_sum" : "matvec",
          {.threads = shape.threads(), .awaitsItself = true},
          grid,
          [&](Launch &launch, Val tokens) {
            // Before Hopper, ptxas spills to fit more blocks than are of use.
            if (!target().has(Target::DependentLaunch))
              setResidentBlocks(
                  std::max(1, target().matvecThreads() / shape.threads()));
            MatvecKernel(launch, matmul, options, shape, tokens).emit();
          }};
}

} // namespace moe::gen
