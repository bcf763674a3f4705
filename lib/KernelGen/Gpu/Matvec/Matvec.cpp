// The grouped matvec. A block makes a few results of one (token, slot) pair, or
// of all the slots of a token when it also sums them. Its warps split the
// depth.

#include "moe/KernelGen/Gpu/Matvec.h"

#include "TileProduct.h"

#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {
namespace {

/// The slots that a block's warps work on at once.
int64_t slotsAtOnce(const Target &target, int64_t slots) {
  int mostWarps = target.threadsPerBlock / target.tileLanes();
  return llvm::divideCeilSigned(slots,
                                llvm::divideCeilSigned(slots, mostWarps));
}

struct MatvecShape {
  int rows;      ///< Of one block.
  int64_t slots; ///< Of one block.
  int64_t warpSlots;
  int64_t slices;
  int64_t tilesPerSlice;
  int64_t batch;
  int threads;

  MatvecShape(const Matmul &matmul, MatvecAttr schedule)
      : rows(matmul.matrices.front().matvecRows()),
        slots(schedule.getSumsSlots() ? matmul.slots() : 1),
        warpSlots(slotsAtOnce(matmul.target, slots)),
        slices(schedule.getSlices()),
        tilesPerSlice(llvm::divideCeilSigned(
            matmul.matrices.front().depthSteps(), slices)),
        batch(schedule.getBatch()),
        threads(matvecThreads(matmul.target, slots, slices)) {}
};

class MatvecKernel {
public:
  MatvecKernel(Launch &launch, const Matmul &matmul,
               const MatvecOperands &operands, const MatvecShape &shape,
               Val tokens)
      : launch(launch), matmul(matmul), operands(operands), shape(shape),
        matrix(matmul.matrices.front()),
        partials(sharedMemory(shape.slots * shape.slices * shape.rows * 4 *
                              std::ssize(matmul.matrices))),
        exchange(TileProduct::reserveExchange(matrix, shape.threads)) {
    if (scalesRows())
      inputRoots = sharedMemory(shape.slots * shape.slices * 4);
    // Pairs vary fastest, so those that share an expert find it in the cache.
    Val groups = tokens * (matmul.slots() / shape.slots);
    firstPair = blockId() % groups * shape.slots;
    rowTile = blockId() / groups * (shape.rows / tileRows);
  }

  void emit() {
    if (operands.ids && !operands.idsAreSettled)
      awaitOnce();
    Val warp = matmul.warp().id();
    if (operands.router)
      reroute();
    for (int64_t first = 0; first < shape.slots; first += shape.warpSlots) {
      // A spare warp repeats the last slot, and stores the same sums again.
      Val slot = min(first + warp / shape.slices, shape.slots - 1);
      multiply(slot, warp % shape.slices);
    }
    finish();
  }

private:
  bool scalesRows() const { return TileProduct::scalesRows(matrix); }

  void awaitOnce() {
    if (!std::exchange(hasAwaited, true))
      awaitPredecessor();
  }

  void reroute() {
    routedIds = sharedMemory(4 * matmul.slots());
    if (llvm::is_contained(matmul.extras, operands.router->weights))
      routedWeights = sharedMemory(4 * matmul.slots());
    Warp warp{matmul.target.warpSize};
    ifThen(warp.id() == 0, [&] {
      routeToken(warp, launch, *operands.router, firstPair / matmul.slots(),
                 routedIds, routedWeights);
    });
    barrier();
  }

  /// The pair's expert, or 0 in place of an invalid id, and whether it is
  /// valid.
  std::pair<Val, Val> expertOf(Val pair) const {
    Val id = 0;
    if (operands.router)
      id = loadAt(i32(), routedIds, pair % matmul.slots());
    else if (operands.ids)
      id = loadAt(i32(), launch.read(operands.ids), pair);
    id = id - matmul.firstExpert();
    Val valid = inRange(id, matmul.experts());
    return {select(valid, id, 0), valid};
  }

  Val partial(Val slot, Val slice, size_t matrixIndex, Val row) const {
    Val tile = (slot * shape.slices + slice) * matmul.matrices.size();
    return partials + ((tile + matrixIndex) * shape.rows + row) * 4;
  }

  void multiply(Val slot, Val slice) {
    Val pair = firstPair + slot;
    Val expert = expertOf(pair).first;
    Val inputRow = matmul.sharesInput() ? pair / matmul.slots() : pair;
    Val input = matmul.input.rowAt(launch.read(matmul.input.buffer), inputRow,
                                   matrix.columns);
    WarpProduct::Slice part{expert,
                            rowTile,
                            slice,
                            shape.slices,
                            shape.tilesPerSlice,
                            shape.batch,
                            shape.slices * shape.tilesPerSlice *
                                    matrix.tile.depth ==
                                matrix.columns};
    std::unique_ptr<WarpProduct> product =
        matrix.hasColumns() ? startColumnProduct(launch, matmul, part)
        : matrix.hasPlainRows
            ? startRowProduct(launch, matmul, part)
            : std::make_unique<TileProduct>(launch, matmul, part, exchange);
    if (rowFactors.empty())
      rowFactors = loadRowFactors();
    awaitOnce();
    Val root = product->multiply(input, [&](size_t m, Val row, Val sum) {
      store(sum, partial(slot, slice, m, row));
    });
    if (scalesRows())
      ifThen(matmul.warp().lane() == 0,
             [&] { storeAt(root, inputRoots, slot * shape.slices + slice); });
  }

  /// A thread finishes one row of one slot.
  std::pair<Val, Val> ownRowAndSlot() const {
    return {threadId() % shape.rows,
            min(threadId() / shape.rows, shape.slots - 1)};
  }

  /// Right after the first weights, whose trip to memory they then share.
  Vals loadRowFactors() const {
    if (llvm::none_of(matmul.matrices, [](const PackedMatrix &each) {
          return each.tile.normalizesScales();
        }))
      return Vals(matmul.matrices.size());
    auto [row, slot] = ownRowAndSlot();
    return matmul.loadRowFactors(launch, expertOf(firstPair + slot).first,
                                 matrix.sourceRow(rowTile, row));
  }

  /// Its loads go before the barrier.
  void finish() {
    auto [row, slot] = ownRowAndSlot();
    Val pair = firstPair + slot;
    auto [expert, valid] = expertOf(pair);
    Val column = matrix.sourceRow(rowTile, row);
    Val resultIndex = wide(firstPair / shape.slots) * matrix.rows +
                      min(column, matrix.rows - 1);
    Vals columnExtras = matmul.loadColumnExtras(launch, expert, column);
    Vals weightRoots;
    if (scalesRows())
      weightRoots = matmul.loadWeightRoots(launch, expert,
                                           matrix.resultPosition(rowTile, row));
    Vals pairExtras =
        routedWeights ? matmul.loadPairExtras(
                            launch, pair, operands.router->weights,
                            loadAt(f32(), routedWeights, pair % matmul.slots()))
                      : matmul.loadPairExtras(launch, pair);
    Vals factors = loadEach(operands.factors, pair);
    Vals addends = loadEach(operands.addends, resultIndex);
    barrier();

    auto finishRow = [&] {
      Val value = matmul.finish(sumSlices(slot, row, weightRoots), rowFactors,
                                columnExtras, pairExtras);
      for (Val factor : factors)
        value = value * factor;
      return select(valid, value, 0);
    };
    Val value =
        sumSlots(valueIf(threadId() < shape.rows * shape.slots, finishRow, 0));
    for (Val addend : addends)
      value = value + addend;
    ifThen((threadId() < shape.rows) & (column < matrix.rows), [&] {
      storeAt(convert(value, matmul.result.element()),
              launch.write(matmul.result.buffer), resultIndex);
    });
  }

  /// For each matrix.
  Vals sumSlices(Val slot, Val row, ArrayRef<Val> weightRoots) const {
    Vals sums;
    for (size_t m = 0; m < matmul.matrices.size(); ++m) {
      Val sum;
      for (int slice = 0; slice < shape.slices; ++slice) {
        Val term = load(f32(), partial(slot, slice, m, row));
        if (scalesRows())
          term = restore(term,
                         weightRoots[m] * loadAt(f32(), inputRoots,
                                                 slot * shape.slices + slice));
        sum = sum ? sum + term : term;
      }
      sums.push_back(sum);
    }
    return sums;
  }

  Vals loadEach(ArrayRef<Buffer> buffers, Val index) const {
    Vals values;
    for (Buffer buffer : buffers)
      values.push_back(loadAt(f32(), launch.read(buffer), index));
    return values;
  }

  /// Gives the first threads their row's sum over the slots.
  Val sumSlots(Val value) const {
    if (shape.slots == 1)
      return value;
    Val terms = sharedMemory(int64_t{4} * shape.threads);
    storeAt(value, terms, threadId());
    barrier();
    auto addOthers = [&] {
      Val sum = value;
      for (int slot = 1; slot < shape.slots; ++slot)
        sum = sum + loadAt(f32(), terms, slot * shape.rows + threadId());
      return sum;
    };
    return valueIf(threadId() < shape.rows, addOthers, 0);
  }

  Launch &launch;
  const Matmul &matmul;
  const MatvecOperands &operands;
  const MatvecShape &shape;
  const PackedMatrix &matrix;
  Val partials, exchange, inputRoots, firstPair, rowTile;
  Val routedIds, routedWeights;
  Vals rowFactors;
  bool hasAwaited = false;
};

} // namespace

int matvecThreads(const Target &target, int64_t summedSlots, int64_t slices) {
  return static_cast<int>(slotsAtOnce(target, summedSlots) * slices) *
         target.tileLanes();
}

int64_t mostMatvecSlices(const Target &target, const PackedMatrix &matrix,
                         int64_t summedSlots) {
  return std::clamp<int64_t>(target.matvecThreads() /
                                 matvecThreads(target, summedSlots, 1),
                             1, matrix.depthSteps());
}

Launch groupedMatvec(const Matmul &matmul, MatvecAttr schedule,
                     const MatvecOperands &operands) {
  MatvecShape shape(matmul, schedule);
  kern::LaunchFacts facts{.threads = shape.threads};
  // Two tiles of f32 are 64 registers, and ptxas moves look-ups far ahead.
  bool needsMoreRegisters =
      llvm::any_of(matmul.matrices, [&](const PackedMatrix &matrix) {
        const Format &format = *matrix.tile.format;
        return format.grid ||
               (matmul.matrices.size() == 2 && format.elementBits == 32);
      });
  // Before Hopper, ptxas spills to fit more blocks than are of use.
  if (needsMoreRegisters || !matmul.target.has(Target::DependentLaunch))
    facts.residentBlocks =
        std::max(1, matmul.target.matvecThreads() /
                        (needsMoreRegisters ? 2 : 1) / shape.threads);
  plan::Grid grid{matmul.slots() / shape.slots *
                  matmul.matrices.front().matvecBlocks()};
  return {matmul.op.getLoc(),
          schedule.getSumsSlots() ? "matvec_sum" : "matvec",
          {facts, /*awaitsItself=*/true},
          grid,
          [&](Launch &launch, Val tokens) {
            MatvecKernel(launch, matmul, operands, shape, tokens).emit();
          }};
}

} // namespace moe::gen
