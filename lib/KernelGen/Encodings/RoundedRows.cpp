#include "moe/KernelGen/Encodings/RoundedRows.h"

#include "moe/KernelGen/Builder/Vectors.h"

#include <bit>
#include <cfloat>

using namespace mlir;

namespace moe::gen {

RoundedRows::RoundedRows(ArrayRef<ByteDot> readers)
    : blockBytes(roundedBlock + 4) {
  auto add = [&](const ByteDot &reader, bool areSeeds) {
    if (find(reader, areSeeds))
      return;
    sums.push_back({reader, areSeeds, blockBytes});
    blockBytes += roundedBlock / reader.group * 4;
  };
  for (const ByteDot &reader : readers) {
    if (reader.bias != 0)
      add(reader, /*areSeeds=*/true);
    if (reader.hasOffsets())
      add(reader, /*areSeeds=*/false);
  }
}

bool RoundedRows::Sums::serves(const ByteDot &other, bool wantsSeeds) const {
  return areSeeds == wantsSeeds && reader.group == other.group &&
         (!areSeeds || (reader.bias == other.bias &&
                        reader.sumsInHalves == other.sumsInHalves));
}

const RoundedRows::Sums *RoundedRows::find(const ByteDot &reader,
                                           bool wantsSeeds) const {
  const Sums *found = llvm::find_if(
      sums, [&](const Sums &own) { return own.serves(reader, wantsSeeds); });
  return found == sums.end() ? nullptr : found;
}

bool RoundedRows::operator==(const RoundedRows &other) const {
  return llvm::equal(sums, other.sums, [](const Sums &a, const Sums &b) {
    return a.serves(b.reader, b.areSeeds);
  });
}

/// To the nearest even. Unlike a conversion, this is defined for a NaN.
static Val roundToIntegers(Val values) {
  constexpr float shifter = 3 << 22;
  return bitcast(values + shifter, vectorOf(values.lanes(), i32())) -
         std::bit_cast<int32_t>(shifter);
}

void RoundedRows::round(Val source, Val block) const {
  Val values = load(vectorOf(roundedBlock, f32()), source);
  // As integers, magnitudes keep their order and a NaN is the largest.
  Val magnitudes = bitcast(values, vectorOf(roundedBlock, i32())) & INT32_MAX;
  Val largest = bitcast(foldLanes(magnitudes, 1, max), f32());
  Val scale = largest * (1.0 / INT8_MAX);
  Val inverse = select(scale >= FLT_MIN, INT8_MAX / largest, 0);
  Val codes = roundToIntegers(values * inverse);
  store(convert(codes, i8()), block);
  store(scale, block + roundedBlock);

  for (const auto &[reader, areSeeds, offset] : sums) {
    Vals groups = splitLanes(codes, reader.group);
    for (size_t i = 0; i < groups.size(); ++i) {
      Val byPosition = foldLanes(groups[i], 4, operator+);
      storeAt(areSeeds ? reader.makeSeed(byPosition)
                       : convert(sumLanes(byPosition), f32()) * scale,
              block + offset, i);
    }
  }
}

Val RoundedRows::loadScale(Val block) {
  return load(f32(), block + roundedBlock);
}

Val RoundedRows::loadSeed(const ByteDot &reader, Val block, int group) const {
  return load(i32(), block + (find(reader, true)->offset + 4 * group));
}

Val RoundedRows::loadSum(const ByteDot &reader, Val block, int group) const {
  return load(f32(), block + (find(reader, false)->offset + 4 * group));
}

} // namespace moe::gen
