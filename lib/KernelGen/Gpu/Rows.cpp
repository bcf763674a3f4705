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

/// Runs `body` for each staged row that the source's `row` becomes.
static void forEachCopy(Launch &launch, const Staging &staging, Val row,
                        function_ref<void(Val)> body) {
  if (!staging.staged.position)
    return body(row);
  Vals places;
  for (int64_t copy = 0; copy < staging.copies; ++copy)
    places.push_back(loadAt(i32(), launch.read(staging.staged.position),
                            row * staging.copies + copy));
  for (Val place : places)
    ifThen(place >= 0, [&] { body(place); });
}

static Launch roundRows(Location location, const Staging &staging) {
  const Rows &source = staging.source, &staged = staging.staged;
  int64_t rowsPerToken = staging.rowsPerToken, width = staging.width;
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
    forEachCopy(launch, staging, row, [&](Val copy) {
      storeAligned(makeVector(pairs),
                   staged.rowAt(launch.write(staged.buffer), copy, width) +
                       position * 2);
    });
  };
  return forEachRun(location, "stage_operand", /*residentBlocks=*/0,
                    rowsPerToken, padded, lanes, stageRun);
}

/// The 16 values that permuted rows of 8-bit floats have from `position` on:
/// four neighbours from each quarter, in the order of a packed word's bytes.
static Val loadForFp8(const Rows &source, Val row, Val position,
                      int64_t width) {
  SmallVector<int64_t> order;
  if (source.has(RowTraits::Permuted)) {
    for (int quarter = 0; quarter < quarters; ++quarter)
      for (int column : {0, 8, 1, 9})
        order.push_back(2 * quarter + column);
    return pickLanes(loadPadded(source.element(), row, position, 16, width),
                     order);
  }
  Vals runs;
  for (int quarter = 0; quarter < quarters; ++quarter)
    runs.push_back(pickLanes(
        loadPadded(source.element(), row,
                   firstColumnOfStep(position / 16, quarter), 4, width),
        {0, 2, 1, 3}));
  return joinLanes(runs);
}

static Val roundToFp8(Val values) {
  Vals pairs;
  for (int i = 0; i < values.lanes(); i += 2)
    pairs.push_back(kern::RoundToE4M3Op::create(builder(), values[i].value(),
                                                values[i + 1].value())
                        .getResult());
  return makeVector(pairs);
}

static Val blockMax(Warp warp, Val value) {
  int warps = blockThreads / warp.size;
  Val all = sharedMemory(int64_t{4} * warps);
  storeAt(warpMax(value), all, warp.id());
  barrier();
  for (int other = 0; other < warps; ++other)
    value = max(value, loadAt(i32(), all, other));
  return value;
}

/// A warp takes a row. A block takes a long one, which then stays in the cache
/// between its two readings.
static Launch scaleRows(Warp warp, Location location, const Staging &staging) {
  const Rows &source = staging.source, &staged = staging.staged;
  int64_t rowsPerToken = staging.rowsPerToken, width = staging.width;
  bool isLong = width >= 4096;
  int threads = isLong ? blockThreads : 4 * warp.size;
  int sharers = isLong ? threads : warp.size;
  int rowsPerBlock = threads / sharers;
  bool isFp8 = staged.element().isFloat(8);
  int lanes = isFp8 ? 16 : 8;
  int64_t padded = paddedWidth(width);
  auto stageRow = [&](Launch &launch, Val row) {
    Val values = source.rowAt(launch.read(source.buffer), row, width);
    auto loadRun = [&](Val position) {
      int64_t stored = source.storedWidth(width);
      return convert(
          isFp8 ? loadForFp8(source, values, position, stored)
                : loadPadded(source.element(), values, position, lanes, stored),
          f32());
    };
    Val first = threadId() % sharers * lanes;
    int stride = sharers * lanes;
    Vals largest =
        forRange(first, padded, stride, {0}, [&](Val column, const Vals &last) {
          return Vals{max(last[0], largestMagnitude(loadRun(column)))};
        });
    Val root =
        rootFor(isLong ? blockMax(warp, largest[0]) : warpMax(largest[0]));
    ifThen(first == 0, [&] {
      forEachCopy(launch, staging, row, [&](Val copy) {
        storeAt(root, launch.write(staged.roots), copy);
      });
    });
    forRange(first, padded, stride, [&](Val position) {
      Val run = loadRun(position) * shrinkFor(root);
      run = isFp8 ? roundToFp8(run * (1 / fp8Excess))
                  : convert(run, staged.element());
      forEachCopy(launch, staging, row, [&](Val copy) {
        storeAligned(run,
                     staged.rowAt(launch.write(staged.buffer), copy, width) +
                         position * byteSize(staged.element()));
      });
    });
  };
  return {location,
          "stage_scaled",
          {{.threads = threads}},
          {rowsPerToken, rowsPerBlock},
          [&](Launch &launch, Val tokens) {
            if (isLong)
              return stageRow(launch, blockId());
            Val row = blockId() * rowsPerBlock + warp.id();
            ifThen(row < tokens * rowsPerToken, [&] { stageRow(launch, row); });
          }};
}

/// A thread takes a block.
static Launch roundBlocks(Location location, const Staging &staging) {
  const Rows &source = staging.source, &staged = staging.staged;
  int64_t rowsPerToken = staging.rowsPerToken, width = staging.width;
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

Launch stageRows(const Target &target, Location location,
                 const Staging &staging) {
  if (staging.staged.has(RowTraits::BlockScaled))
    return roundBlocks(location, staging);
  if (staging.staged.has(RowTraits::RowScaled))
    return scaleRows({target.warpSize}, location, staging);
  return roundRows(location, staging);
}

Launch sumRows(Location location, const WeightedSum &sum) {
  // A thread's widest load is 16 bytes.
  int lanes =
      std::gcd(sum.source.encoding && !sum.source.element().isF32() ? 8 : 4,
               static_cast<int>(sum.width % 8));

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
