#include "Stage.h"

#include "moe/KernelGen/Builder/Vectors.h"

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

/// Tokens that are multiplied in f32 are stored as f16.
static Vals operandOf(const MatrixAtom &atom, ArrayRef<Val> pairs) {
  if (!atom.element.isF32())
    return atom.operand(pairs);
  Type halves = vectorOf(2 * static_cast<int>(pairs.size()), f16());
  return splitLanes(convert(bitcast(makeVector(pairs), halves), f32()), 1);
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
      Vals b = operandOf(atom, pairs[i / 2]);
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
