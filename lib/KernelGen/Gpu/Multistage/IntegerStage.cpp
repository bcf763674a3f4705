#include "IntegerStage.h"

#include "moe/KernelGen/Builder/Vectors.h"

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

Val IntegerStage::pairOf(int side) const {
  return exchange + (side * tileRows / 2 + atom.row.get()) * pairBytes;
}

/// Eight neighbouring lanes meet different banks, whether they write or read.
Val IntegerStage::locateLevels(int side, Val block, Val reader) const {
  Val piece = reader ^ (block / 2) ^ (atom.row.get() % 2 * 2);
  return pairOf(side) + (block * quarters + piece) * 16;
}

MutableArrayRef<Val> IntegerStage::sumsOf(int side, int run) const {
  return sums.slice(side * sums.size() / 2 + run * sumsPerRun, sumsPerRun);
}

void IntegerStage::publish(int side, TileFragments &tile) const {
  Val block = atom.depth.get();
  for (int reader = 0; reader < quarters; ++reader) {
    Vals words;
    for (int column : {4 * reader, 4 * reader + 16})
      for (int strand : {0, 1})
        words.push_back(tile.levelBytes(strand, column));
    storeAligned(makeVector(words), locateLevels(side, block, reader));
  }
  Vals scales;
  for (int group = 0; group < countGroups(tile); ++group)
    for (int strand : {0, 1})
      scales.push_back(tile.scaling(strand, group * 16).scale);
  storeAligned(makeVector(scales), pairOf(side) + (levelsBytes + block * 16));
}

IntegerStage::Weights IntegerStage::collect(int side, int groups,
                                            Val block) const {
  auto loadLanes = [](int lanes, Type element, Val address) {
    return splitLanes(loadAligned(vectorOf(lanes, element), address), 1);
  };
  return {
      loadLanes(4, i32(), locateLevels(side, block, atom.depth.get())),
      loadLanes(2 * groups, f32(), pairOf(side) + (levelsBytes + block * 16))};
}

void IntegerStage::addBlock(const Weights &weights, Val tokens,
                            ArrayRef<Val> tokenScales,
                            MutableArrayRef<Val> own) const {
  size_t groups = weights.scales.size() / 2;
  SmallVector<Value> start(
      sumsPerRun, constant(i32(), std::bit_cast<int32_t>(shifter)).value());
  Vals halves = {tokens[0], tokens[1]};
  // One scale has so few bits that the shifter cancels exactly. Two leave less
  // than the rounding of the activations does.
  Vals scaled;
  for (int i = 0; i < sumsPerRun; ++i) {
    Val scales = weights.scales[i / 2];
    scaled.push_back(
        (groups == 1 ? scales : scales + weights.scales[2 + i / 2]) * -shifter);
  }
  for (size_t group = 0; group < groups; ++group) {
    auto product = kern::IntegerMmaOp::create(
        builder(), ValueRange(start).getTypes(),
        valuesOf(ArrayRef(weights.levels).slice(2 * group, 4 / groups)),
        valuesOf(ArrayRef(halves).slice(group, 2 / groups)), start);
    for (int i = 0; i < sumsPerRun; ++i)
      scaled[i] = fma(bitcast(product.getResult(i), f32()),
                      weights.scales[2 * group + i / 2], scaled[i]);
  }
  for (int i = 0; i < sumsPerRun; ++i)
    own[i] = fma(scaled[i], tokenScales[i % 2], own[i]);
}

void IntegerStage::addOffsets(int side, const TileFragments &tile) const {
  // Offsets are as large as the products that they cancel, so each takes two
  // terms.
  Vals offsets(4);
  for (int strand : {0, 1}) {
    Val exact = makeVector(
        {tile.scaling(strand, 0).offset, tile.scaling(strand, 16).offset});
    Val high = convert(exact, bf16());
    offsets[strand] = bitcast(high, i32());
    offsets[2 + strand] =
        bitcast(convert(exact - convert(high, f32()), bf16()), i32());
  }
  for (int run = 0; run < std::ssize(sums) / 2 / sumsPerRun; ++run) {
    Val ofTokens = loadAt(i32(),
                          ring.locateRounded(step, run * tokensPerRun,
                                             atom.row.get(), RoundedRun::sums),
                          atom.depth.get());
    MutableArrayRef<Val> own = sumsOf(side, run);
    llvm::copy(atom.multiply(offsets, {ofTokens, ofTokens}, own), own.begin());
  }
}

void IntegerStage::addBlocks(Val block) const {
  std::array<Weights, 2> weights = {collect(0, countGroups(tiles[0]), block),
                                    collect(1, countGroups(tiles[1]), block)};
  for (int run = 0; run < std::ssize(sums) / 2 / sumsPerRun; ++run) {
    int first = run * tokensPerRun;
    Val tokens = loadAligned(vectorOf(2, i32()),
                             ring.locateRounded(step, first, atom.row.get(),
                                                block * RoundedRun::block) +
                                 atom.depth.get() * 8);
    Vals scales;
    for (int i : {0, 1})
      scales.push_back(
          loadAt(f32(),
                 ring.locateRounded(step, first, atom.depth.get() * 2 + i,
                                    RoundedRun::scales),
                 block));
    for (int side : {0, 1})
      addBlock(weights[side], tokens, scales, sumsOf(side, run));
  }
}

/// The ring's barrier keeps this step's stores behind the last one's loads.
void IntegerStage::multiply() {
  for (int side : {0, 1}) {
    publish(side, tiles[side]);
    const Format &format = *tiles[side].getLayout().format;
    if (format.zero || !format.offset.empty())
      addOffsets(side, tiles[side]);
  }
  warpBarrier();
  // Unrolled, ptxas would start the products of several blocks, and spill.
  Vals all =
      forRange(0, quarters, 1, Vals(sums), [&](Val block, const Vals &last) {
        llvm::copy(last, sums.begin());
        addBlocks(block);
        return Vals(sums);
      });
  llvm::copy(all, sums.begin());
}

} // namespace moe::gen
