// A warp multiplies a few tokens by a few rows, with the columns spread over
// its lanes.

#include "ExactProduct.h"

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/Decode.h"

using namespace mlir;

namespace moe::gen {
namespace {

/// A warp's tokens and rows, in powers of two. A block's warps split the depth.
struct Split {
  int tokens, rows, warps;

  int sums() const { return tokens * rows; }
};

/// Sums each value over the warp. Every exchange halves the values that a lane
/// still has, so that lane l ends with value l.
Val sumEachOverWarp(Warp warp, Vals values) {
  Val lane = warp.lane();
  for (int distance = 1; distance < warp.size; distance *= 2) {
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
  return values.front();
}

Vals accumulate(Warp warp, const ExactOperands &operands, const Split &split,
                Val firstToken, Val firstRow) {
  Vals inputs;
  Vals rows;
  for (int t = 0; t < split.tokens; ++t)
    inputs.push_back(operands.inputRow(firstToken + t));
  for (int r = 0; r < split.rows; ++r)
    rows.push_back(operands.weightRow(firstRow + r));
  int stride = split.warps * warp.size * ExactOperands::run;
  Vals zeros(split.sums(), constant(f32(), 0));
  return forRange(0, operands.product.depth, stride, zeros,
                  [&](Val base, Vals sums) {
                    Val column = base + threadId() * ExactOperands::run;
                    Vals weights;
                    for (Val row : rows)
                      weights.push_back(operands.loadWeights(row, column));
                    for (auto [t, input] : llvm::enumerate(inputs)) {
                      Val x = operands.loadInput(input, column);
                      for (auto [r, weight] : llvm::enumerate(weights)) {
                        Val &sum = sums[t * split.rows + r];
                        for (int i = 0; i < ExactOperands::run; ++i)
                          sum = fma(weight[i], x[i], sum);
                      }
                    }
                    return sums;
                  });
}

} // namespace

Val ExactOperands::weightRow(Val row) const {
  return launch.read(product.weight) +
         wide(min(row, product.rows - 1)) *
             product.format->rowBytes(product.depth);
}

Val ExactOperands::inputRow(Val token) const {
  return product.input.rowAt(launch.read(product.input.buffer),
                             min(token, tokens - 1), product.depth);
}

Val ExactOperands::loadWeights(Val rowAddress, Val first) const {
  if (product.format->element.encoding == Encoding::F32)
    return loadPadded(f32(), rowAddress, first, run, product.depth);
  Vals weights;
  for (int i = 0; i < run; ++i) {
    Val inside = first + i < product.depth;
    Val column = select(inside, first + i, 0);
    weights.push_back(
        select(inside, decodeElement(*product.format, rowAddress, column), 0));
  }
  return makeVector(weights);
}

Val ExactOperands::loadInput(Val rowAddress, Val first) const {
  return convert(loadPadded(product.input.element(), rowAddress, first, run,
                            product.depth),
                 f32());
}

void ExactOperands::storeTotal(Val token, Val row, Val partials, Val first,
                               int stride, int count) const {
  ifThen((token < tokens) & (row < product.rows), [&] {
    Val total = loadAt(f32(), partials, first);
    for (int i = 1; i < count; ++i)
      total = total + loadAt(f32(), partials, first + i * stride);
    storeAt(total, launch.write(product.result),
            wide(token) * product.rows + row);
  });
}

Launch multiplyByFma(Warp warp, Location location, const ExactProduct &product,
                     FmaProductAttr schedule) {
  Split split{static_cast<int>(schedule.getTokens()),
              static_cast<int>(schedule.getRows()),
              static_cast<int>(schedule.getWarps())};
  int64_t rowBlocks = llvm::divideCeilSigned(product.rows, split.rows);

  auto body = [&](Launch &launch, Val tokens) {
    ExactOperands operands{launch, product, tokens};
    Val firstRow = blockId() % rowBlocks * split.rows;
    Val firstToken = blockId() / rowBlocks * split.tokens;
    Val sum = sumEachOverWarp(
        warp, accumulate(warp, operands, split, firstToken, firstRow));

    Val partials = sharedMemory(int64_t{4} * warp.size * split.warps);
    storeAt(sum, partials, threadId());
    barrier();
    ifThen(threadId() < split.sums(), [&] {
      operands.storeTotal(firstToken + threadId() / split.rows,
                          firstRow + threadId() % split.rows, partials,
                          threadId(), warp.size, split.warps);
    });
  };
  return {location,
          "exact_product",
          {{.threads = split.warps * warp.size}},
          {1, split.tokens, rowBlocks},
          body};
}

} // namespace moe::gen
