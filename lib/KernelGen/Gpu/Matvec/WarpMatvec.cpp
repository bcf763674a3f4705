// The products run on the matrix atom, so that decoding is the GEMM's. Column s
// of B holds the token's values for step s alone. Each lane thus loads just
// four values for a quarter of a tile, and the columns' sums add up to the
// product. Dot instructions need only one column, and fetch it from those
// lanes. With f32, each lane loads all that it multiplies.

#include "WarpMatvec.h"

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/RowScale.h"

using namespace mlir;

namespace moe::gen {

WarpMatvec::WarpMatvec(Launch &launch, const Matmul &matmul, const Slice &slice)
    : launch(launch), matmul(matmul), matrix(matmul.matrices.front()),
      atom(matrix.tile.atom.forOneColumn()), slice(slice),
      starts(matmul.locate(launch, slice.expert)) {
  for (auto [each, weight, start] :
       llvm::zip(matmul.matrices, matmul.weights, starts))
    shrinks.push_back(
        scalesRows(matrix)
            ? each.loadShrinks(launch.read(weight) + start, slice.rowTile)
            : Vals());
  early = loadBatch(slice.firstStep);
}

size_t WarpMatvec::sumsPerTile() const {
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
WarpMatvec::Batch WarpMatvec::loadBatch(Val firstStep) const {
  Batch batch;
  for (int i = 0; i < slice.batch; ++i) {
    Val step = min(firstStep + i, matrix.depthSteps() - 1);
    for (auto [each, weight, start, shrink] :
         llvm::zip(matmul.matrices, matmul.weights, starts, shrinks)) {
      TileAddress tile = each.advance(
          each.locate(launch.read(weight) + start, slice.rowTile), step);
      batch.emplace_back(each.tile, each.tile.loadWords(tile), shrink);
    }
  }
  return batch;
}

/// Of four values: one for each of the lane's quarters, or for each step.
int WarpMatvec::runsPerTile() const {
  return atom.element.isF32() ? matrix.tile.steps() : atom.quartersPerLane();
}

/// The runs of each tile of a batch.
Vals WarpMatvec::loadInput(Val input, Val firstStep) const {
  int steps = matrix.tile.steps();
  Vals values;
  for (int i = 0; i < slice.batch; ++i) {
    Val first = (firstStep + i) * steps;
    for (int run = 0; run < runsPerTile(); ++run) {
      Val column = atom.element.isF32()
                       ? firstColumnOfStep(first, atom.ownQuarter(0)) + 4 * run
                       : firstColumnOfStep(first + atom.row.get() % steps,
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
Vals WarpMatvec::ownOperand(ArrayRef<Val> runs) const {
  if (atom.element.isF32())
    return Vals(runs);
  Vals pairs(2 * runs.size());
  for (auto [i, run] : llvm::enumerate(runs)) {
    Val words = bitcast(convert(run, atom.element), vectorOf(2, i32()));
    pairs[i] = words[0];
    pairs[runs.size() + i] = words[1];
  }
  return atom.operand(pairs);
}

Vals WarpMatvec::operandOfStep(ArrayRef<Val> own, int step) const {
  if (atom.element.isF32())
    return splitLanes(convert(own[step], f32()), 1);
  return llvm::map_to_vector<4>(own, [&](Val word) {
    return atom.kind == MatrixAtom::Kind::Dot
               ? shuffle(word, step * atom.row.stride +
                                   atom.depth.get() * atom.depth.stride)
               : select(atom.row.get() == step, word, 0);
  });
}

Vals WarpMatvec::multiplyBatch(Batch batch, Val input, Val firstStep,
                               Vals state) const {
  Vals values = loadInput(input, firstStep);
  keepOrder();
  if (scalesRows(matrix))
    shrinkInput(values, state);
  size_t runs = runsPerTile();
  TileFragments *tile = batch.begin();
  for (size_t first = 0; first < values.size(); first += runs) {
    Vals own = ownOperand(ArrayRef(values).slice(first, runs));
    for (int step = 0; step < matrix.tile.steps(); ++step) {
      Vals b = operandOfStep(own, step);
      for (size_t m = 0; m < matmul.matrices.size(); ++m) {
        auto sums =
            MutableArrayRef(state).slice(m * sumsPerTile(), sumsPerTile());
        llvm::copy(
            atom.multiply(atom.operand(tile[m].decode(step, atom)), b, sums),
            sums.begin());
      }
      keepOrder();
    }
    tile += matmul.matrices.size();
  }
  return state;
}

Val WarpMatvec::multiply(Val input,
                         function_ref<void(size_t, Val, Val)> keep) const {
  Vals state(matmul.matrices.size() * sumsPerTile(), constant(f32(), 0));
  if (scalesRows(matrix))
    state.push_back(rootFor(0));
  state = multiplyBatch(early, input, slice.firstStep, state);
  state =
      forRange(slice.batch, slice.tiles, slice.batch, state,
               [&](Val done, const Vals &carried) {
                 Val step = slice.firstStep + done;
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
