#include "moe/KernelGen/Gpu/Rows.h"

#include "moe/KernelGen/Gpu/PackedLayout.h"
#include "moe/KernelGen/Gpu/Warp.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

static constexpr int blockThreads = 256;
static constexpr int64_t slotsInFlight = 8;

Type Rows::element() const {
  if (precision == Precision::F32)
    return f32();
  return precision == Precision::F16 ? f16() : bf16();
}

Val Rows::rowAt(Val base, Val row, int64_t width) const {
  int64_t stride = isPadded ? paddedWidth(width) : width;
  return base + wide(row) * (stride * byteSize(element()));
}

Val loadPadded(Type element, Val row, Val first, int lanes, int64_t width) {
  // Loading from a clamped column needs no branch, so loads stay in flight.
  auto loadOrZero = [&](Val column, int count) {
    Val inside = column < width;
    Val address = row + select(inside, column, 0) * byteSize(element);
    return select(inside, loadAligned(vectorOf(count, element), address), 0);
  };
  if (width % lanes == 0)
    return loadOrZero(first, lanes);
  Vals values;
  for (int lane = 0; lane < lanes; ++lane)
    values.push_back(loadOrZero(first + lane, 1));
  return makeVector(values);
}

/// Runs `body(row, column)` for each run of `lanes` columns of each row.
static Launch
forEachRun(Location location, StringRef name, int64_t rowsPerToken,
           int64_t width, int lanes,
           function_ref<void(Launch &, Val row, Val column)> body) {
  int64_t runs = width / lanes;
  return {location,
          name,
          {.threads = blockThreads},
          {rowsPerToken * runs, blockThreads},
          [&](Launch &launch, Val tokens) {
            Val run = wide(blockId()) * blockThreads + threadId();
            Val row = run / runs;
            ifThen(row < tokens * rowsPerToken, [&] {
              body(launch, row, convert(run % runs, i32()) * lanes);
            });
          }};
}

Launch stageOperand(Location location, const Rows &source, Buffer staged,
                    int64_t rowsPerToken, int64_t width, ColumnOrder order) {
  constexpr int lanes = 8;
  int64_t padded = paddedWidth(width);
  auto stageRun = [&](Launch &launch, Val row, Val position) {
    Val values = source.rowAt(launch.read(source.buffer), row, width);
    Vals pairs;
    for (int i = 0; i < lanes; i += 2) {
      Val column = columnAt(order, position + i);
      Val pair = loadPadded(source.element(), values, column, 2, width);
      pairs.push_back(bitcast(convert(pair, bf16()), i32()));
    }
    storeAligned(makeVector(pairs),
                 launch.write(staged) + (row * padded + position) * 2);
  };
  return forEachRun(location, "stage_operand", rowsPerToken, padded, lanes,
                    stageRun);
}

Launch sumRows(Location location, const WeightedSum &sum) {
  // A thread's widest load is 16 bytes.
  int lanes = std::gcd(sum.source.precision == Precision::F32 ? 4 : 8,
                       static_cast<int>(sum.width % 8));

  auto sumRun = [&](Launch &launch, Val row, Val column) {
    // Left to itself, ptxas saves registers by waiting for each load in turn.
    setResidentBlocks(3);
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
  return forEachRun(location, "sum_rows", sum.resultsPerToken, sum.width, lanes,
                    sumRun);
}

} // namespace moe::gen
