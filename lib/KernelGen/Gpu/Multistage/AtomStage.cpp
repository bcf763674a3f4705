#include "Stage.h"

using namespace mlir;

namespace moe::gen {

/// The pairs of B for each step of a piece of the tokens from `firstToken` on.
static SmallVector<Vals, 2> readTokens(const Stage &stage, int piece,
                                       int firstToken) {
  const MatrixAtom &atom = stage.atom();
  SmallVector<Vals, 2> pairs(RingShape::stepsPerPiece);
  for (int column = 0; column < atom.columnsPerLane(); ++column) {
    Vals pieces;
    for (int i = 0; i < atom.quartersPerLane(); ++i)
      pieces.push_back(loadAligned(
          vectorOf(4, i32()),
          stage.ring.locate(stage.step, firstToken, atom.ownColumn(column),
                            atom.ownQuarter(i), piece)));
    for (int word = 0; word < 2 * RingShape::stepsPerPiece; ++word)
      for (Val words : pieces)
        pairs[word / 2].push_back(words[word]);
  }
  return pairs;
}

/// Adds the products of some of the tiles, in `steps` steps from `first` on.
static void addStepsInF32(Stage &stage, ArrayRef<int> sides, int first,
                          int steps, MutableArrayRef<Val> sums) {
  const MatrixAtom &atom = stage.atom();
  int perTile = static_cast<int>(sums.size() / 2);
  constexpr int perPiece = RingShape::stepsPerPiece;
  std::array<Vals, 2> weights;
  for (int side : sides)
    for (int step = first; step < first + steps; ++step)
      weights[side].append(stage.tiles[side].decode(step));
  for (int token = 0; token < perTile / atom.strands(); ++token) {
    Val piece = stage.ring.locate(stage.step, token, 0, atom.ownQuarter(0),
                                  first / perPiece);
    Val values = convert(
        loadAligned(vectorOf(4 * steps, f16()), piece + first % perPiece * 8),
        f32());
    for (int side : sides)
      for (auto [i, weight] : llvm::enumerate(weights[side])) {
        Val &sum =
            sums[side * perTile + atom.indexOfSum(i % atom.strands(), token)];
        sum = fma(weight, values[i / atom.strands()], sum);
      }
  }
}

/// The tokens are stored as f16. Where registers are few, the tiles take turns.
void multiplyInF32(Stage &stage, MutableArrayRef<Val> sums) {
  const RingShape &shape = stage.ring.getShape();
  constexpr int perPiece = RingShape::stepsPerPiece;
  if (!shape.isCramped) {
    for (int step = 0; step < shape.piecesPerQuarter() * perPiece; ++step)
      addStepsInF32(stage, {0, 1}, step, 1, sums);
    return;
  }
  for (int side : {0, 1})
    for (int piece = 0; piece < shape.piecesPerQuarter(); ++piece) {
      stage.beginPiece(piece);
      addStepsInF32(stage, side, piece * perPiece, perPiece, sums);
    }
}

void multiplyByAtom(Stage &stage, MutableArrayRef<Val> sums) {
  const MatrixAtom &atom = stage.atom();
  int perTile = static_cast<int>(sums.size() / 2);
  int runs = perTile / atom.sumsPerLane();
  int reads = stage.ring.getShape().piecesPerQuarter() * runs;
  auto read = [&](int index) {
    return readTokens(stage, index / runs, index % runs * atom.columns);
  };
  std::array<Vals, size_t{2} * RingShape::stepsPerPiece> a;
  auto ahead = read(0);
  for (int index = 0; index < reads; ++index) {
    auto pairs = ahead;
    if (index + 1 < reads)
      ahead = read(index + 1);
    keepOrder();
    int run = index % runs;
    for (int i = 0; i < std::ssize(a); i += 2) {
      Vals b = atom.operand(pairs[i / 2]);
      for (int side : {0, 1}) {
        if (run == 0)
          a[i + side] = atom.operand(stage.tiles[side].decode(
              index / runs * RingShape::stepsPerPiece + i / 2));
        auto own = sums.slice(side * perTile + run * atom.sumsPerLane(),
                              atom.sumsPerLane());
        llvm::copy(atom.multiply(a[i + side], b, own), own.begin());
      }
    }
    keepOrder();
  }
}

} // namespace moe::gen
