#include "IntegerStage.h"

#include <bit>

using namespace mlir;

namespace moe::gen {

static constexpr int sumsPerRun = 4;
static constexpr int tokensPerRun = 8;
/// A sum that starts from these bits reads as this float plus itself, which
/// saves a conversion.
static constexpr float shifter = 3 << 22;

static int countGroups(const TileFragments &tile) {
  return RoundedRun::block / tile.getLayout().groupColumns();
}

/// A row is laid out as a token's, with room for eight scales.
Val IntegerStage::rowOf(int side, int strand) const {
  return exchange +
         (side * tileRows + atom->ownRow(strand)) * RoundedRun::bytes;
}

MutableArrayRef<Val> IntegerStage::sumsOf(int side, int run) const {
  return sums.slice(side * sums.size() / 2 + run * sumsPerRun, sumsPerRun);
}

void IntegerStage::publish(int side, TileFragments &tile) const {
  int groups = countGroups(tile);
  Val block = atom->depth.get();
  for (int strand : {0, 1}) {
    Vals words(RoundedRun::block / 4);
    for (int column = 0; column < RoundedRun::block; column += 4)
      words[RoundedRun::wordOf(column)] = tile.levelBytes(strand, column);
    store(makeVector(words), rowOf(side, strand) + block * RoundedRun::block,
          16);
    Vals scales;
    for (int group = 0; group < groups; ++group)
      scales.push_back(tile.scaling(strand, group * 16).scale);
    storeAligned(makeVector(scales),
                 rowOf(side, strand) +
                     (RoundedRun::scales + block * (4 * groups)));
  }
}

IntegerStage::Weights IntegerStage::collect(int side, int groups,
                                            int block) const {
  Weights weights{Vals(4)};
  for (int strand : {0, 1}) {
    Val halves = loadAligned(vectorOf(2, i32()),
                             rowOf(side, strand) + (block * RoundedRun::block +
                                                    atom->depth.get() * 8));
    weights.levels[strand] = halves[0];
    weights.levels[2 + strand] = halves[1];
    Val scales = loadAligned(vectorOf(groups, f32()),
                             rowOf(side, strand) +
                                 (RoundedRun::scales + block * 4 * groups));
    for (int group = 0; group < groups; ++group)
      weights.scales[strand].push_back(scales[group]);
  }
  return weights;
}

void IntegerStage::addBlock(const Weights &weights, Val tokens,
                            ArrayRef<Val> tokenScales,
                            MutableArrayRef<Val> own) const {
  size_t groups = weights.scales[0].size();
  SmallVector<Value> start(
      sumsPerRun, constant(i32(), std::bit_cast<int32_t>(shifter)).value());
  Vals halves = {tokens[0], tokens[1]};
  Vals scaled(sumsPerRun);
  for (size_t group = 0; group < groups; ++group) {
    auto product = kern::IntegerMmaOp::create(
        builder(), ValueRange(start).getTypes(),
        valuesOf(ArrayRef(weights.levels).slice(2 * group, 4 / groups)),
        valuesOf(ArrayRef(halves).slice(group, 2 / groups)), start);
    for (int i = 0; i < sumsPerRun; ++i) {
      // Scales have so few bits that the shifter cancels exactly.
      Val scale = weights.scales[i / 2][group];
      Val term =
          fma(bitcast(product.getResult(i), f32()), scale, scale * -shifter);
      scaled[i] = group ? scaled[i] + term : term;
    }
  }
  for (int i = 0; i < sumsPerRun; ++i)
    own[i] = fma(scaled[i], tokenScales[i % 2], own[i]);
}

void IntegerStage::addOffsets(int side, const TileFragments &tile) const {
  Vals offsets;
  for (int strand : {0, 1})
    offsets.push_back(packBf16(tile.scaling(strand, 0).offset,
                               tile.scaling(strand, 16).offset));
  for (int run = 0; run < std::ssize(sums) / 2 / sumsPerRun; ++run) {
    Val ofTokens = loadAt(i32(),
                          ring.locateRounded(step, run * tokensPerRun,
                                             atom->row.get(), RoundedRun::sums),
                          atom->depth.get());
    MutableArrayRef<Val> own = sumsOf(side, run);
    llvm::copy(atom->multiply(offsets, ofTokens, own), own.begin());
  }
}

/// The ring's barrier keeps this step's stores behind the last one's loads.
void IntegerStage::multiply(std::array<TileFragments, 2> &tiles) {
  atom = &tiles[0].getLayout().atom;
  for (int side : {0, 1}) {
    publish(side, tiles[side]);
    const Format &format = *tiles[side].getLayout().format;
    if (format.zero || !format.offset.empty())
      addOffsets(side, tiles[side]);
  }
  warpBarrier();
  for (int block = 0; block < quarters; ++block) {
    std::array<Weights, 2> weights = {collect(0, countGroups(tiles[0]), block),
                                      collect(1, countGroups(tiles[1]), block)};
    for (int run = 0; run < std::ssize(sums) / 2 / sumsPerRun; ++run) {
      int first = run * tokensPerRun;
      Val tokens = loadAligned(vectorOf(2, i32()),
                               ring.locateRounded(step, first, atom->row.get(),
                                                  block * RoundedRun::block) +
                                   atom->depth.get() * 8);
      Vals scales;
      for (int i : {0, 1})
        scales.push_back(
            loadAt(f32(),
                   ring.locateRounded(step, first, atom->depth.get() * 2 + i,
                                      RoundedRun::scales),
                   block));
      for (int side : {0, 1})
        addBlock(weights[side], tokens, scales, sumsOf(side, run));
    }
  }
}

} // namespace moe::gen
