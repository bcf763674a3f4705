// A lane has decoded one block of each of its rows, and the tokens' blocks end
// at the same columns. So nothing passes between lanes until the sums are
// whole.

#include "Stage.h"

#include "moe/KernelGen/Builder/Vectors.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int wordsPerBlock = RoundedRun::block / 4;
constexpr int halfBlock = RoundedRun::block / 2;

struct TokenBlock {
  Val words, scale;
  /// Of the values in each half.
  Val sums;

  TokenBlock(const Stage &stage, int token) {
    Val block = stage.atom().depth.get();
    auto locate = [&](Val offset) {
      return stage.ring.locateRounded(stage.step, 0, token, offset);
    };
    words = loadAligned(vectorOf(wordsPerBlock, i32()),
                        locate(block * RoundedRun::block));
    scale = loadAt(f32(), locate(RoundedRun::scales), block);
    Val pair = loadAt(i32(), locate(RoundedRun::sums), block);
    sums = convert(bitcast(pair, vectorOf(2, bf16())), f32());
  }
};

Val dot(Val a, Val b, Val sum) {
  return kern::IntegerMmaOp::create(builder(), i32(), a.value(), b.value(),
                                    sum.value())
      .getResult(0);
}

Val addBlock(TileFragments &tile, int strand,
             ArrayRef<TileFragments::Scaling> groups, const TokenBlock &token,
             Val sum) {
  int columns = RoundedRun::block / static_cast<int>(groups.size());
  Val scaled;
  for (int first = 0; first < RoundedRun::block; first += columns) {
    Val product = 0;
    for (int column = first; column < first + columns; column += 4)
      product = dot(tile.levelBytes(strand, column),
                    token.words[RoundedRun::wordOf(column)], product);
    product = convert(product, f32());
    auto [scale, offset] = groups[first / columns];
    scaled = scaled ? fma(product, scale, scaled) : product * scale;
    if (offset)
      sum = fma(offset,
                groups.size() == 1 ? sumLanes(token.sums)
                                   : token.sums[first / halfBlock],
                sum);
  }
  return fma(scaled, token.scale, sum);
}

} // namespace

void multiplyByIntegerDots(Stage &stage, MutableArrayRef<Val> sums) {
  const MatrixAtom &atom = stage.atom();
  SmallVector<SmallVector<TileFragments::Scaling, 2>> scalings;
  for (const TileFragments &tile : stage.tiles)
    for (int strand = 0; strand < atom.strands(); ++strand) {
      auto &groups = scalings.emplace_back();
      for (int column = 0; column < RoundedRun::block;
           column += tile.getLayout().groupColumns())
        groups.push_back(tile.scaling(strand, column));
    }
  int perTile = static_cast<int>(sums.size() / 2);
  for (int token = 0; token < perTile / atom.strands(); ++token) {
    TokenBlock block(stage, token);
    for (int side : {0, 1})
      for (int strand = 0; strand < atom.strands(); ++strand) {
        Val &sum = sums[side * perTile + atom.indexOfSum(strand, token)];
        sum = addBlock(stage.tiles[side], strand,
                       scalings[side * atom.strands() + strand], block, sum);
      }
  }
}

} // namespace moe::gen
