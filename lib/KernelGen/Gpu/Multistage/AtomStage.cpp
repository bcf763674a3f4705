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

/// One tile, piece and token at a time, which is all that Intel has registers
/// for. The tokens are stored as f16.
void multiplyInF32(Stage &stage, MutableArrayRef<Val> sums) {
  const MatrixAtom &atom = stage.atom();
  int perTile = static_cast<int>(sums.size() / 2);
  constexpr int perPiece = RingShape::stepsPerPiece;
  for (int side : {0, 1}) {
    int pieces = stage.ring.getShape().piecesPerQuarter();
    for (int piece = 0; piece < pieces; ++piece) {
      stage.beginPiece(piece);
      TileFragments &tile = stage.tiles[side];
      Vals weights;
      for (int step = 0; step < perPiece; ++step)
        weights.append(tile.decode(piece * perPiece + step));
      for (int token = 0; token < perTile / atom.strands(); ++token) {
        Val values =
            convert(loadAligned(vectorOf(4 * perPiece, f16()),
                                stage.ring.locate(stage.step, token, 0,
                                                  atom.ownQuarter(0), piece)),
                    f32());
        for (auto [i, weight] : llvm::enumerate(weights)) {
          Val &sum =
              sums[side * perTile + atom.indexOfSum(i % atom.strands(), token)];
          sum = fma(weight, values[i / atom.strands()], sum);
        }
      }
    }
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
