// The products run on the matrix atom, so that decoding is the GEMM's. Column s
// of B holds the token's values for step s alone. Each lane thus loads just
// four values for a quarter of a tile, and the columns' sums add up to the
// product. Dot instructions need only one column, and fetch it from those
// lanes. With f32, it passes through shared memory.

#include "TileProduct.h"

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {

static constexpr int runBytes = 16;
/// Of a quarter of f32, and a run that shifts the next to other banks.
static constexpr int pitch = columnRun + runBytes;

Val TileProduct::reserveExchange(const PackedMatrix &matrix, int threads) {
  MatrixAtom atom = matrix.tile.atomForOneColumn();
  return atom.element.isF32() && !matrix.hasPlainRows
             ? sharedMemory(int64_t{threads} / atom.warp().size * quarters *
                            pitch)
             : Val();
}

TileProduct::TileProduct(Launch &launch, const Matmul &matmul,
                         const Slice &slice, Val exchange)
    : launch(launch), matmul(matmul), matrix(matmul.matrices.front()),
      atom(matrix.tile.atomForOneColumn()), slice(slice), exchange(exchange),
      starts(matmul.locate(launch, slice.expert)) {
  for (auto [each, weight, start] :
       llvm::zip(matmul.matrices, matmul.weights, starts))
    shrinks.push_back(
        scalesRows(matrix)
            ? each.loadShrinks(launch.read(weight) + start, slice.rowTile)
            : Vals());
  early = loadBatch(slice.index * slice.tiles);
}

size_t TileProduct::sumsPerTile() const {
  return static_cast<size_t>(atom.sumRowsPerLane()) * atom.sumColumnsPerLane();
}

/// The input's scale is that of the largest value so far. `state` is the sums
/// and then its root.
static void shrinkInput(Vals &values, Vals &state) {
  Val largest = 0;
  for (Val run : values)
    largest = max(largest, largestMagnitude(run));
  Val last = state.pop_back_val();
  Val root = max(last, rootFor(warpMax(largest)));
  Val ratio = last * (root * shrinkFor(root));
  for (Val &sum : state)
    sum = restore(sum, ratio);
  state.push_back(root);
  for (Val &run : values)
    run = convert(run, f32()) * shrinkFor(root);
}

/// Past the end it repeats the last tile, which then meets zeros.
TileProduct::Batch TileProduct::loadBatch(Val firstStep) const {
  Batch batch;
  for (int i = 0; i < slice.batch; ++i) {
    Val step = min(firstStep + i, matrix.depthSteps() - 1);
    for (auto [each, weight, start, shrink] :
         llvm::zip(matmul.matrices, matmul.weights, starts, shrinks)) {
      TileAddress first =
          each.locate(launch.read(weight) + start, slice.rowTile);
      batch.emplace_back(each.tile, each.loadWords(first, step), shrink);
    }
  }
  return batch;
}

/// For each tile of a batch, a run of four values for each of the lane's
/// quarters.
Vals TileProduct::loadInput(Val input, Val firstStep) const {
  int steps = matrix.tile.steps();
  Vals values;
  for (int i = 0; i < slice.batch; ++i) {
    Val first = (firstStep + i) * steps;
    for (int run = 0; run < atom.quartersPerLane(); ++run) {
      Val column = matrix.firstColumn(first + atom.row.get() % steps,
                                      atom.ownQuarter(run));
      Type element = matmul.input.element();
      values.push_back(
          slice.isInside
              ? loadAligned(vectorOf(4, element),
                            input + column * byteSize(element))
              : loadPadded(element, input, column, 4, matrix.columns));
    }
  }
  return values;
}

/// B of every step, from the lane's runs of one tile.
Vals TileProduct::ownOperand(ArrayRef<Val> runs) const {
  Vals pairs(2 * runs.size());
  for (auto [i, run] : llvm::enumerate(runs)) {
    Val words = bitcast(convert(run, atom.element), vectorOf(2, i32()));
    pairs[i] = words[0];
    pairs[runs.size() + i] = words[1];
  }
  return atom.operand(pairs);
}

Vals TileProduct::operandOfStep(ArrayRef<Val> own, int step) const {
  return llvm::map_to_vector<4>(own, [&](Val word) {
    return atom.kind == MatrixAtom::Kind::Dot
               ? shuffle(word, step * atom.row.stride +
                                   atom.depth.get() * atom.depth.stride)
               : select(atom.row.get() == step, word, 0);
  });
}

void TileProduct::multiplyByAtom(MutableArrayRef<TileFragments> tiles,
                                 ArrayRef<Val> runs,
                                 MutableArrayRef<Val> sums) const {
  Vals own = ownOperand(runs);
  for (int step = 0; step < matrix.tile.steps(); ++step) {
    Vals b = operandOfStep(own, step);
    for (auto [m, tile] : llvm::enumerate(tiles)) {
      auto ofTile = sums.slice(m * sumsPerTile(), sumsPerTile());
      llvm::copy(atom.multiply(atom.operand(tile.decode(step)), b, ofTile),
                 ofTile.begin());
    }
    keepOrder();
  }
}

/// Loading a quarter from global memory instead takes twice as long, since the
/// four lie in the same banks of the cache.
SmallVector<Vals, 2> TileProduct::gatherQuarters(ArrayRef<Val> runs) const {
  int steps = matrix.tile.steps();
  bool isOneSubgroup = matmul.target.warpSize == atom.warp().size;
  auto meet = isOneSubgroup ? warpBarrier : barrier;
  Vals places;
  for (int i = 0; i < std::ssize(runs); ++i)
    places.push_back(
        exchange + (atom.warp().id() * quarters + atom.ownQuarter(i)) * pitch);
  meet();
  for (auto [run, place] : llvm::zip(runs, places))
    storeAligned(convert(run, f32()),
                 place + atom.row.get() % steps * runBytes);
  meet();
  return llvm::map_to_vector<2>(places, [&](Val place) {
    return splitLanes(loadAligned(vectorOf(4 * steps, f32()), place), 1);
  });
}

void TileProduct::multiplyInF32(MutableArrayRef<TileFragments> tiles,
                                ArrayRef<Val> runs,
                                MutableArrayRef<Val> sums) const {
  SmallVector<Vals, 2> values = gatherQuarters(runs);
  int rows = atom.rowsPerLane();
  for (auto [m, tile] : llvm::enumerate(tiles))
    for (int strand = 0; strand < atom.strands(); ++strand) {
      Val &sum = sums[m * rows + strand % rows];
      sum = tile.addProducts(strand, values[strand / rows], sum);
    }
}

Vals TileProduct::multiplyBatch(Batch batch, Val input, Val firstStep,
                                Vals state) const {
  Vals values = loadInput(input, firstStep);
  keepOrder();
  if (scalesRows(matrix))
    shrinkInput(values, state);
  size_t runs = atom.quartersPerLane();
  size_t matrices = matmul.matrices.size();
  for (int i = 0; i < slice.batch; ++i) {
    auto tiles = MutableArrayRef(batch).slice(i * matrices, matrices);
    auto own = ArrayRef(values).slice(i * runs, runs);
    if (atom.element.isF32())
      multiplyInF32(tiles, own, state);
    else
      multiplyByAtom(tiles, own, state);
  }
  return state;
}

Val TileProduct::multiply(Val input, Keep keep) const {
  Vals state(matmul.matrices.size() * sumsPerTile(), constant(f32(), 0));
  if (scalesRows(matrix))
    state.push_back(rootFor(0));
  state = multiplyBatch(early, input, slice.index * slice.tiles, state);
  state =
      forRange(slice.batch, slice.tiles, slice.batch, state,
               [&](Val done, const Vals &carried) {
                 Val step = slice.index * slice.tiles + done;
                 return multiplyBatch(loadBatch(step), input, step, carried);
               });

  const Val *next = state.begin();
  for (size_t m = 0; m < matmul.matrices.size(); ++m) {
    for (int row = 0; row < atom.sumRowsPerLane(); ++row) {
      Val sum = *next++;
      for (int column = 1; column < atom.sumColumnsPerLane(); ++column)
        sum = sum + *next++;
      sum = atom.sumColumn.reduce(sum, std::plus<>());
      ifThen(atom.sumColumn.get() == 0,
             [&] { keep(m, atom.ownSumRow(row), sum); });
    }
  }
  return scalesRows(matrix) ? state.back() : Val();
}

} // namespace moe::gen
