#include "moe/KernelGen/Gpu/Rows.h"

#include "moe/KernelGen/Builder/Vectors.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/RowScale.h"
#include "moe/KernelGen/Encodings/TileLayout.h"

#include <cfloat>
#include <numeric>

using namespace mlir;

namespace moe::gen {

static constexpr int blockThreads = 256;
static constexpr int64_t slotsInFlight = 8;

/// Runs `body(row, column)` for each run of `lanes` columns of each row.
static Launch
forEachRun(Location location, StringRef name, int residentBlocks,
           int64_t rowsPerToken, int64_t width, int lanes,
           function_ref<void(Launch &, Val row, Val column)> body) {
  int64_t runs = width / lanes;
  return {location,
          name,
          {{.threads = blockThreads, .residentBlocks = residentBlocks}},
          {rowsPerToken * runs, blockThreads},
          [&](Launch &launch, Val tokens) {
            Val run = wide(blockId()) * blockThreads + threadId();
            Val row = run / runs;
            ifThen(row < tokens * rowsPerToken, [&] {
              body(launch, row, convert(run % runs, i32()) * lanes);
            });
          }};
}

static Launch roundRows(Location location, const Rows &source,
                        const Rows &staged, int64_t rowsPerToken,
                        int64_t width) {
  ColumnOrder order = staged.has(RowTraits::Permuted) ? ColumnOrder::Permuted
                                                      : ColumnOrder::Natural;
  constexpr int lanes = 8;
  int64_t padded = paddedWidth(width);
  auto stageRun = [&](Launch &launch, Val row, Val position) {
    Val values = source.rowAt(launch.read(source.buffer), row, width);
    Vals pairs;
    for (int i = 0; i < lanes; i += 2) {
      Val column = columnAt(order, position + i);
      Val pair = loadPadded(source.element(), values, column, 2, width);
      pairs.push_back(bitcast(convert(pair, staged.element()), i32()));
    }
    storeAligned(makeVector(pairs),
                 launch.write(staged.buffer) + (row * padded + position) * 2);
  };
  return forEachRun(location, "stage_operand", /*residentBlocks=*/0,
                    rowsPerToken, padded, lanes, stageRun);
}

/// A warp takes a row.
static Launch scaleRows(Warp warp, Location location, const Rows &source,
                        const Rows &staged, int64_t rowsPerToken,
                        int64_t width) {
  constexpr int rowsPerBlock = 4;
  constexpr int lanes = 8;
  int64_t padded = paddedWidth(width);
  auto stageRow = [&](Launch &launch, Val row) {
    Val values = source.rowAt(launch.read(source.buffer), row, width);
    auto loadRun = [&](Val column) {
      return convert(loadPadded(source.element(), values, column, lanes,
                                source.storedWidth(width)),
                     f32());
    };
    Val first = warp.lane() * lanes;
    int stride = warp.size * lanes;
    Vals largest =
        forRange(first, padded, stride, {0}, [&](Val column, const Vals &last) {
          return Vals{max(last[0], largestMagnitude(loadRun(column)))};
        });
    Val root = rootFor(warpMax(largest[0]));
    ifThen(warp.lane() == 0,
           [&] { storeAt(root, launch.write(staged.roots), row); });
    forRange(first, padded, stride, [&](Val column) {
      storeAligned(convert(loadRun(column) * shrinkFor(root), staged.element()),
                   launch.write(staged.buffer) +
                       (wide(row) * padded + column) * 2);
    });
  };
  return {location,
          "stage_scaled",
          {{.threads = rowsPerBlock * warp.size}},
          {rowsPerToken, rowsPerBlock},
          [&](Launch &launch, Val tokens) {
            Val row = blockId() * rowsPerBlock + warp.id();
            ifThen(row < tokens * rowsPerToken, [&] { stageRow(launch, row); });
          }};
}

/// A thread takes a block.
static Launch roundBlocks(Location location, const Rows &source,
                          const Rows &staged, int64_t rowsPerToken,
                          int64_t width) {
  constexpr int lanes = 8;
  auto roundBlock = [&](Launch &launch, Val row, Val first) {
    Val given = source.rowAt(launch.read(source.buffer), row, width);
    Vals runs;
    for (int column = 0; column < RoundedRun::block; column += lanes)
      runs.push_back(convert(loadPadded(source.element(), given, first + column,
                                        lanes, source.storedWidth(width)),
                             f32()));
    Val values = joinLanes(runs);
    Val largest = bitcast(largestMagnitude(values), f32());
    Val scale = largest * (1.0 / INT8_MAX);
    Val inverse = select(scale >= FLT_MIN, INT8_MAX / largest, 0);

    // Adding this leaves the nearest integer in the low bits.
    constexpr double shifter = 3 << 22;
    Vals words(RoundedRun::block / 4);
    Vals sums(2, constant(f32(), 0));
    for (int column = 0; column < RoundedRun::block; column += 4) {
      std::array<Val, 4> codes;
      for (int i = 0; i < 4; ++i) {
        Val shifted = fma(values[column + i], inverse, shifter);
        sums[column / 16] = sums[column / 16] + (shifted - shifter);
        codes[TileLayout::nibbleOf(i)] = bitcast(shifted, i32());
      }
      words[RoundedRun::wordOf(column)] =
          permuteBytes(permuteBytes(codes[0], codes[1], 0x40),
                       permuteBytes(codes[2], codes[3], 0x40), 0x5410);
    }
    Val run = staged.rowAt(launch.write(staged.buffer), row, width) +
              first / columnRun * RoundedRun::bytes;
    Val block = first % columnRun / RoundedRun::block;
    store(makeVector(words), run + block * RoundedRun::block, 16);
    storeAt(scale, run + RoundedRun::scales, block);
    storeAt(packBf16(sums[0] * scale, sums[1] * scale), run + RoundedRun::sums,
            block);
  };
  return forEachRun(location, "stage_blocks", /*residentBlocks=*/0,
                    rowsPerToken, paddedWidth(width), RoundedRun::block,
                    roundBlock);
}

Launch stageRows(const Target &target, Location location, const Rows &source,
                 const Rows &staged, int64_t rowsPerToken, int64_t width) {
  if (staged.has(RowTraits::BlockScaled))
    return roundBlocks(location, source, staged, rowsPerToken, width);
  if (staged.has(RowTraits::RowScaled))
    return scaleRows({target.warpSize}, location, source, staged, rowsPerToken,
                     width);
  return roundRows(location, source, staged, rowsPerToken, width);
}

Launch sumRows(Location location, const WeightedSum &sum) {
  // A thread's widest load is 16 bytes.
  int lanes =
      std::gcd(sum.source.encoding ? 8 : 4, static_cast<int>(sum.width % 8));

  auto sumRun = [&](Launch &launch, Val row, Val column) {
    auto addressOf = [&](const Rows &rows, Val base, Val stored) {
      return rows.rowAt(base, stored, sum.width) +
             column * byteSize(rows.element());
    };
    // Adds `count` rows from `first` on, with each kind of load issued
    // together.
    auto addRows = [&](Val total, const Rows &rows, Val first, int64_t count,
                       ArrayRef<Buffer> factors) {
      Vals stored;
      for (int i = 0; i < count; ++i)
        stored.push_back(
            rows.position ? loadAt(i32(), launch.read(rows.position), first + i)
                          : first + i);
      Vals runs;
      for (Val index : stored)
        runs.push_back(loadAligned(
            vectorOf(lanes, rows.element()),
            addressOf(rows, launch.read(rows.buffer), max(index, 0))));
      for (int i = 0; i < count; ++i) {
        Val run = convert(runs[i], f32());
        for (Buffer factor : factors)
          run = run * loadAt(f32(), launch.read(factor), first + i);
        if (rows.position)
          run = select(stored[i] >= 0, run, 0);
        total = total ? total + run : run;
      }
      return total;
    };

    Val total;
    for (int64_t slot = 0; slot < sum.slots; slot += slotsInFlight)
      total = addRows(total, sum.source, row * sum.slots + slot,
                      std::min(slotsInFlight, sum.slots - slot), sum.factors);
    for (const Rows &addend : sum.addends)
      total = addRows(total, addend, row, 1, {});
    storeAligned(convert(total, sum.result.element()),
                 addressOf(sum.result, launch.write(sum.result.buffer), row));
  };
  // Left to itself, ptxas saves registers by waiting for each load in turn.
  constexpr int residentBlocks = 3;
  return forEachRun(location, "sum_rows", residentBlocks, sum.resultsPerToken,
                    sum.width, lanes, sumRun);
}

} // namespace moe::gen
