// A warp multiplies a few tokens by a few rows, with the columns spread over
// its lanes.

#include "moe/KernelGen/Decode.h"
#include "moe/KernelGen/Gpu/Routing.h"
#include "moe/KernelGen/Gpu/Warp.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int columnsPerLane = 4;

/// A block's warps are tokenWarps x rowWarps x depthWarps.
struct Split {
  int tokens, rows; ///< Of one warp; powers of two.
  int tokenWarps, rowWarps, depthWarps;

  int sums() const { return tokens * rows; }
  int warps() const { return tokenWarps * rowWarps * depthWarps; }
};

/// Few tokens need every multiprocessor; many need each load used often.
Split chooseSplit(int64_t rows, int64_t tokens) {
  int warpRows = rows >= 8 ? 8 : 1;
  if (tokens * rows <= 2048)
    return {1, 1, 1, 1, 8};
  if (tokens * rows <= 65536 || warpRows == 1)
    return {4, warpRows, 1, 1, 4};
  return {8, warpRows, 2, 2, 2};
}

Val loadWeights(const ExactProduct &product, Val row, Val first) {
  if (product.format->element.encoding == Encoding::F32)
    return loadPadded(f32(), row, first, columnsPerLane, product.depth);
  Vals weights;
  for (int i = 0; i < columnsPerLane; ++i) {
    Val inside = first + i < product.depth;
    Val column = select(inside, first + i, 0);
    weights.push_back(
        select(inside, decodeElement(*product.format, row, column), 0));
  }
  return makeVector(weights);
}

/// Sums each value over the warp. Every exchange halves the values that a lane
/// still has, so that lane l ends with values l, l + 32 and so on.
Vals sumEachOverWarp(Vals values) {
  Val lane = laneId();
  for (int distance = 1; distance < warpSize; distance *= 2) {
    if (values.size() == 1) {
      values[0] = values[0] + shuffle(values[0], lane ^ distance);
      continue;
    }
    Val keepsOdd = (lane & distance) != 0;
    Vals kept;
    for (size_t i = 0; i < values.size(); i += 2) {
      Val given = select(keepsOdd, values[i], values[i + 1]);
      Val own = select(keepsOdd, values[i + 1], values[i]);
      kept.push_back(own + shuffle(given, lane ^ distance));
    }
    values = kept;
  }
  return values;
}

Vals accumulate(const ExactProduct &product, const Split &split,
                ArrayRef<Val> inputs, ArrayRef<Val> rows, Val depthWarp) {
  int stride = split.depthWarps * warpSize * columnsPerLane;
  Val firstColumn = (depthWarp * warpSize + laneId()) * columnsPerLane;
  Vals zeros(split.sums(), constant(f32(), 0));
  return forRange(0, product.depth, stride, zeros, [&](Val base, Vals sums) {
    Val column = base + firstColumn;
    Vals weights;
    for (Val row : rows)
      weights.push_back(loadWeights(product, row, column));
    for (auto [t, input] : llvm::enumerate(inputs)) {
      Val x = convert(loadPadded(product.input.element(), input, column,
                                 columnsPerLane, product.depth),
                      f32());
      for (auto [r, weight] : llvm::enumerate(weights)) {
        Val &sum = sums[t * split.rows + r];
        for (int i = 0; i < columnsPerLane; ++i)
          sum = fma(weight[i], x[i], sum);
      }
    }
    return sums;
  });
}

} // namespace

Launch multiplyExactly(Location location, const ExactProduct &product,
                       int64_t typicalTokens) {
  Split split = chooseSplit(product.rows, typicalTokens);
  int blockTokens = split.tokens * split.tokenWarps;
  int blockRows = split.rows * split.rowWarps;
  int64_t rowBlocks = llvm::divideCeilSigned(product.rows, blockRows);

  auto body = [&](Launch &launch, Val tokens) {
    Val warp = warpId();
    Val depthWarp = warp % split.depthWarps;
    Val tile = warp / split.depthWarps;
    Val firstRow =
        blockId() % rowBlocks * blockRows + tile % split.rowWarps * split.rows;
    Val firstToken = blockId() / rowBlocks * blockTokens +
                     tile / split.rowWarps * split.tokens;

    Vals inputs;
    Vals rows;
    for (int t = 0; t < split.tokens; ++t)
      inputs.push_back(product.input.rowAt(launch.read(product.input.buffer),
                                           min(firstToken + t, tokens - 1),
                                           product.depth));
    for (int r = 0; r < split.rows; ++r)
      rows.push_back(launch.read(product.weight) +
                     wide(min(firstRow + r, product.rows - 1)) *
                         product.format->rowBytes(product.depth));
    Vals sums =
        sumEachOverWarp(accumulate(product, split, inputs, rows, depthWarp));

    int perWarp = static_cast<int>(sums.size()) * warpSize;
    Val partials = sharedMemory(int64_t{4} * perWarp * split.warps());
    for (auto [i, sum] : llvm::enumerate(sums))
      storeAt(sum, partials, warp * perWarp + i * warpSize + laneId());
    barrier();

    for (int first = 0; first < split.sums(); first += warpSize) {
      Val index = first + laneId();
      Val token = firstToken + index / split.rows;
      Val row = firstRow + index % split.rows;
      Val exists =
          (index < split.sums()) & (token < tokens) & (row < product.rows);
      ifThen(exists & (depthWarp == 0), [&] {
        Val total = loadAt(f32(), partials, warp * perWarp + index);
        for (int other = 1; other < split.depthWarps; ++other)
          total =
              total + loadAt(f32(), partials, (warp + other) * perWarp + index);
        storeAt(total, launch.write(product.result),
                wide(token) * product.rows + row);
      });
    }
  };
  return {location,
          "exact_product",
          {.threads = split.warps() * warpSize},
          {1, blockTokens, rowBlocks},
          body};
}

} // namespace moe::gen
