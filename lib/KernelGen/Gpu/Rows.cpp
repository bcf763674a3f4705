#include "moe/KernelGen/Gpu/Rows.h"

#include "moe/KernelGen/Gpu/PackedLayout.h"
#include "moe/KernelGen/Gpu/Warp.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

static constexpr int blockThreads = 256;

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

Launch stageOperand(Location location, Buffer source, Buffer staged,
                    int64_t rowsPerToken, int64_t width) {
  constexpr int lanes = 8;
  int64_t padded = paddedWidth(width);
  auto stageRun = [&](Launch &launch, Val row, Val position) {
    Val values = launch.read(source) + row * (width * 4);
    Vals pairs;
    for (int i = 0; i < lanes; i += 2) {
      Val column = columnAt(ColumnOrder::Operand, position + i);
      Val pair = loadPadded(values, column, 2, width);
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
  int lanes =
      std::gcd(sum.source.fromGemm ? 8 : 4, static_cast<int>(sum.width % 8));

  auto sumRun = [&](Launch &launch, Val row, Val column) {
    auto loadRun = [&](const Rows &rows, Val index, ArrayRef<Buffer> factors) {
      Val stored = index;
      if (rows.position)
        stored = loadAt(i32(), launch.read(rows.position), index);
      Type element = rows.fromGemm ? bf16() : f32();
      int64_t stride = rows.fromGemm ? paddedWidth(sum.width) : sum.width;
      Val offset = (wide(max(stored, 0)) * stride + column) * byteSize(element);
      Val run = convert(loadAligned(vectorOf(lanes, element),
                                    launch.read(rows.buffer) + offset),
                        f32());
      for (Buffer factor : factors)
        run = run * loadAt(f32(), launch.read(factor), index);
      return rows.position ? select(stored >= 0, run, 0) : run;
    };

    Val total = loadRun(sum.source, row * sum.slots, sum.factors);
    for (int slot = 1; slot < sum.slots; ++slot)
      total = total + loadRun(sum.source, row * sum.slots + slot, sum.factors);
    for (const Rows &addend : sum.addends)
      total = total + loadRun(addend, row, {});
    storeAligned(total,
                 launch.write(sum.result) + (row * sum.width + column) * 4);
  };
  return forEachRun(location, "sum_rows", sum.resultsPerToken, sum.width, lanes,
                    sumRun);
}

} // namespace moe::gen
