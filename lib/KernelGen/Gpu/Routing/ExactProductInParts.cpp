// An f32 is exactly the sum of three bf16. Of the nine products of such parts,
// three are below f32's precision, so six matrix instructions make an f32
// product, and they run several times as fast as scalar ones.

#include "ExactProduct.h"

#include "moe/KernelGen/Atoms/MatrixAtom.h"
#include "moe/KernelGen/Builder/Warp.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int parts = 3;
constexpr int side = bf16x3Side;
constexpr int warpsPerBlock = 8;

int sumsInSquare(const MatrixAtom &atom) {
  return side * side / atom.warp().size;
}

/// For each part, the instruction's registers.
using Parts = std::array<Vals, parts>;

/// Takes a run of four columns for each of a lane's strands of a tile.
Parts splitTile(const MatrixAtom &atom, Vals runs) {
  Parts split;
  for (Vals &part : split) {
    Vals pairs(2 * runs.size());
    for (auto [i, run] : llvm::enumerate(runs)) {
      Val bits = bitcast(run, vectorOf(ExactOperands::run, i32()));
      pairs[i] = permuteBytes(bits[0], bits[1], 0x7632);
      pairs[runs.size() + i] = permuteBytes(bits[2], bits[3], 0x7632);
      run = run - bitcast(bits & 0xffff0000U, run.type());
    }
    part = atom.operand(pairs);
  }
  return split;
}

SmallVector<Parts> splitTiles(const MatrixAtom &atom, ArrayRef<Val> runs,
                              int runsPerTile) {
  SmallVector<Parts> tiles;
  for (; !runs.empty(); runs = runs.drop_front(runsPerTile))
    tiles.push_back(splitTile(atom, Vals(runs.take_front(runsPerTile))));
  return tiles;
}

/// The instructions truncate as they add, so each step starts from zero with
/// its smallest terms, and joins the running sums by a rounded addition.
Vals multiplyStep(const MatrixAtom &atom, ArrayRef<Parts> weights,
                  ArrayRef<Parts> inputs, Vals sums) {
  Val *sum = sums.begin();
  for (const Parts &weight : weights) {
    for (const Parts &input : inputs) {
      Vals step(atom.sumsPerLane(), constant(f32(), 0));
      for (int order = parts - 1; order >= 0; --order)
        for (int part = 0; part <= order; ++part)
          step = atom.multiply(weight[part], input[order - part], step);
      for (Val term : step) {
        *sum = *sum + term;
        ++sum;
      }
    }
  }
  return sums;
}

Vals accumulate(const MatrixAtom &atom, const ExactOperands &operands,
                Val firstRow, Val firstToken, Val depthWarp, int depthWarps) {
  // Lanes take the rows of `a` as they take the columns of `b`.
  Vals rows;
  Vals tokens;
  for (int first = 0; first < side; first += atom.row.count) {
    rows.push_back(operands.weightRow(firstRow + first + atom.row.get()));
    tokens.push_back(operands.inputRow(firstToken + first + atom.row.get()));
  }
  auto loadStep = [&](Val step) {
    Vals columns;
    for (int i = 0; i < atom.quartersPerLane(); ++i)
      columns.push_back(step * stepColumns +
                        atom.ownQuarter(i) * ExactOperands::run);
    Vals runs;
    for (Val row : rows)
      for (Val column : columns)
        runs.push_back(operands.loadWeights(row, column));
    for (Val token : tokens)
      for (Val column : columns)
        runs.push_back(operands.loadInput(token, column));
    return runs;
  };
  // The loop carries the sums, and the runs that were loaded a step ahead.
  auto multiply = [&](Val step, const Vals &carried) {
    Vals ahead = loadStep(step + 1);
    ArrayRef<Val> runs = ArrayRef(carried).drop_front(sumsInSquare(atom));
    size_t half = runs.size() / 2;
    auto weights = splitTiles(atom, runs.take_front(half), atom.strands());
    auto inputs =
        splitTiles(atom, runs.drop_front(half), atom.quartersPerLane());
    Vals next =
        multiplyStep(atom, weights, inputs,
                     Vals(ArrayRef(carried).take_front(sumsInSquare(atom))));
    next.append(ahead);
    return next;
  };
  int64_t steps =
      llvm::divideCeilSigned(operands.product.depth, depthWarps * stepColumns);
  Val first = depthWarp * steps;
  Vals state(sumsInSquare(atom), constant(f32(), 0));
  state.append(loadStep(first));
  state = forRange(first, first + steps, 1, state, multiply);
  state.truncate(sumsInSquare(atom));
  return state;
}

/// The row and the token, within the square, of a lane's sum.
std::pair<Val, Val> placeOfSum(const MatrixAtom &atom, int index) {
  int tile = index / atom.sumsPerLane();
  int inTile = index % atom.sumsPerLane();
  int tilesAcross = side / atom.columns;
  int ownColumns = atom.sumColumnsPerLane();
  return {tile / tilesAcross * tileRows + atom.ownSumRow(inTile / ownColumns),
          tile % tilesAcross * atom.columns + inTile % ownColumns +
              atom.sumColumn.get() * ownColumns};
}

} // namespace

Launch multiplyAsBf16x3(const Target &target, Location location,
                        const ExactProduct &product,
                        Bf16x3ProductAttr schedule) {
  Warp warp{target.warpSize};
  auto squares = static_cast<int>(schedule.getTile() / side);
  int depthWarps = warpsPerBlock / squares / squares;
  int64_t rowBlocks = llvm::divideCeilSigned(product.rows, squares * side);

  auto body = [&](Launch &launch, Val tokens) {
    MatrixAtom atom = MatrixAtom::of(target, bf16());
    ExactOperands operands{launch, product, tokens};
    Val depthWarp = warp.id() % depthWarps;
    Val square = warp.id() / depthWarps;
    Val firstRow = (blockId() % rowBlocks * squares + square % squares) * side;
    Val firstToken =
        (blockId() / rowBlocks * squares + square / squares) * side;
    Vals sums =
        accumulate(atom, operands, firstRow, firstToken, depthWarp, depthWarps);

    // A row's sums are one word further apart than the banks are many.
    constexpr int pitch = side + 1;
    constexpr int perWarp = side * pitch;
    Val partials = sharedMemory(int64_t{4} * perWarp * warpsPerBlock);
    for (int i = 0; i < sumsInSquare(atom); ++i) {
      auto [row, token] = placeOfSum(atom, i);
      storeAt(sums[i], partials, warp.id() * perWarp + row * pitch + token);
    }
    barrier();
    int tokensAtOnce = warp.size / side;
    Val row = warp.lane() % side;
    forRange(depthWarp * tokensAtOnce + warp.lane() / side, side,
             depthWarps * tokensAtOnce, [&](Val token) {
               Val first =
                   square * (depthWarps * perWarp) + row * pitch + token;
               operands.storeTotal(firstToken + token, firstRow + row, partials,
                                   first, perWarp, depthWarps);
             });
  };
  return {location,
          "exact_product",
          {{.threads = warpsPerBlock * warp.size, .residentBlocks = 1}},
          {1, int64_t{squares} * side, rowBlocks},
          body};
}

} // namespace moe::gen
