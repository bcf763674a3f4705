#include "moe/KernelGen/Gpu/RowScale.h"

#include "moe/KernelGen/Gpu/PackedLayout.h"
#include "moe/KernelGen/Gpu/Warp.h"

using namespace mlir;

namespace moe::gen {

static constexpr int mantissaBits = 23;
static constexpr int exponentBias = 127;

Val largestMagnitude(Val values) {
  Val bits = bitcast(convert(values, f32()), vectorOf(values.lanes(), i32())) &
             0x7fffffff;
  Val largest = bits[0];
  for (int lane = 1; lane < bits.lanes(); ++lane)
    largest = max(largest, bits[lane]);
  return largest;
}

Val rootFor(Val magnitude) {
  // With the exponent field e, a magnitude is below 2^(e-126).
  constexpr int halfExcess = (126 + 15) / 2;
  // A smaller root's shrink would overflow.
  constexpr int leastExponent = -63;
  Val exponent =
      max((magnitude >> (mantissaBits + 1)) - halfExcess, leastExponent);
  return bitcast((exponent + exponentBias) << mantissaBits, f32());
}

Val shrinkFor(Val root) {
  constexpr uint32_t one = uint32_t{exponentBias} << mantissaBits;
  return bitcast(3 * one - 2 * bitcast(root, i32()), f32());
}

Launch stageScaledRows(Location location, const Rows &source, Buffer staged,
                       Buffer roots, int64_t rowsPerToken, int64_t width) {
  constexpr int rowsPerBlock = 4;
  constexpr int lanes = 8;
  int64_t padded = paddedWidth(width);
  auto stageRow = [&](Launch &launch, Val row) {
    Val values = source.rowAt(launch.read(source.buffer), row, width);
    auto loadRun = [&](Val column) {
      return convert(loadPadded(source.element(), values, column, lanes,
                                source.isPadded ? padded : width),
                     f32());
    };
    Val first = laneId() * lanes;
    int stride = warpSize() * lanes;
    Vals largest =
        forRange(first, padded, stride, {0}, [&](Val column, const Vals &last) {
          return Vals{max(last[0], largestMagnitude(loadRun(column)))};
        });
    Val root = rootFor(warpMax(largest[0]));
    ifThen(laneId() == 0, [&] { storeAt(root, launch.write(roots), row); });
    forRange(first, padded, stride, [&](Val column) {
      storeAligned(convert(loadRun(column) * shrinkFor(root), f16()),
                   launch.write(staged) + (wide(row) * padded + column) * 2);
    });
  };
  return {location,
          "stage_scaled",
          {.threads = rowsPerBlock * warpSize()},
          {rowsPerToken, rowsPerBlock},
          [&](Launch &launch, Val tokens) {
            Val row = blockId() * rowsPerBlock + warpId();
            ifThen(row < tokens * rowsPerToken, [&] { stageRow(launch, row); });
          }};
}

} // namespace moe::gen
