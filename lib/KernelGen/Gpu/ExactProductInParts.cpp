// An f32 is exactly the sum of three bf16. Of the nine products of such parts,
// three are below f32's precision, so six tensor core instructions make an f32
// product, and they run several times as fast as scalar ones.

#include "ExactProduct.h"

#include "moe/KernelGen/Gpu/Warp.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int parts = 3;
/// A warp has a square of rows by tokens, as runs of eight of each.
constexpr int side = 32;
constexpr int runsPerSide = side / 8;
constexpr int sumsPerLane = side * side / 32;
constexpr int warpsPerBlock = 8;
constexpr int stepDepth = 16;

/// For each part, four neighbouring columns as two pairs of bf16.
using Parts = std::array<Vals, parts>;

Parts splitRun(Val run) {
  Parts split;
  for (Vals &part : split) {
    Val bits = bitcast(run, vectorOf(ExactOperands::run, i32()));
    part = {permuteBytes(bits[0], bits[1], 0x7632),
            permuteBytes(bits[2], bits[3], 0x7632)};
    run = run - bitcast(bits & 0xffff0000U, run.type());
  }
  return split;
}

/// The tensor cores truncate as they add, so each step starts from zero with
/// its smallest terms, and joins the running sums by a rounded addition.
Vals multiplyStep(ArrayRef<Parts> weights, ArrayRef<Parts> inputs, Vals sums) {
  Val *sum = sums.begin();
  for (int run = 0; run < runsPerSide; run += 2) {
    for (const Parts &input : inputs) {
      Vals step(4, constant(f32(), 0));
      for (int order = parts - 1; order >= 0; --order) {
        for (int part = 0; part <= order; ++part) {
          const Vals &upper = weights[run][part];
          const Vals &lower = weights[run + 1][part];
          step = mma({upper[0], lower[0], upper[1], lower[1]},
                     input[order - part], step);
        }
      }
      for (Val term : step) {
        *sum = *sum + term;
        ++sum;
      }
    }
  }
  return sums;
}

Vals accumulate(const ExactOperands &operands, Val firstRow, Val firstToken,
                Val depthWarp, int depthWarps) {
  Vals rows;
  Vals tokens;
  for (int run = 0; run < runsPerSide; ++run) {
    rows.push_back(operands.weightRow(firstRow + run * 8 + laneId() / 4));
    tokens.push_back(operands.inputRow(firstToken + run * 8 + laneId() / 4));
  }
  auto loadStep = [&](Val step) {
    Val column = step * stepDepth + laneId() % 4 * ExactOperands::run;
    Vals runs;
    for (Val row : rows)
      runs.push_back(operands.loadWeights(row, column));
    for (Val token : tokens)
      runs.push_back(operands.loadInput(token, column));
    return runs;
  };
  // The loop carries the sums, and the runs that were loaded a step ahead.
  auto multiply = [&](Val step, const Vals &carried) {
    Vals ahead = loadStep(step + 1);
    auto split = llvm::map_to_vector(ArrayRef(carried).drop_front(sumsPerLane),
                                     splitRun);
    Vals next = multiplyStep(ArrayRef(split).take_front(runsPerSide),
                             ArrayRef(split).drop_front(runsPerSide),
                             Vals(ArrayRef(carried).take_front(sumsPerLane)));
    next.append(ahead);
    return next;
  };
  int64_t steps =
      llvm::divideCeilSigned(operands.product.depth, depthWarps * stepDepth);
  Val first = depthWarp * steps;
  Vals state(sumsPerLane, constant(f32(), 0));
  state.append(loadStep(first));
  state = forRange(first, first + steps, 1, state, multiply);
  state.truncate(sumsPerLane);
  return state;
}

} // namespace

Launch multiplyInParts(Location location, const ExactProduct &product,
                       int64_t typicalTokens) {
  // Four squares in a block share their loads, once there are blocks enough.
  int squares = typicalTokens * product.rows >= int64_t{1} << 18 ? 2 : 1;
  int depthWarps = warpsPerBlock / squares / squares;
  int64_t rowBlocks = llvm::divideCeilSigned(product.rows, squares * side);

  auto body = [&](Launch &launch, Val tokens) {
    setResidentBlocks(1);
    ExactOperands operands{launch, product, tokens};
    Val depthWarp = warpId() % depthWarps;
    Val square = warpId() / depthWarps;
    Val firstRow = (blockId() % rowBlocks * squares + square % squares) * side;
    Val firstToken =
        (blockId() / rowBlocks * squares + square / squares) * side;
    Vals sums =
        accumulate(operands, firstRow, firstToken, depthWarp, depthWarps);

    // A row's sums are one word further apart than the banks are many.
    constexpr int pitch = side + 1;
    constexpr int perWarp = side * pitch;
    Val partials = sharedMemory(int64_t{4} * perWarp * warpsPerBlock);
    for (int i = 0; i < sumsPerLane; ++i) {
      Val row = i / 16 * 16 + i % 4 / 2 * 8 + laneId() / 4;
      Val token = i % 16 / 4 * 8 + i % 2 + laneId() % 4 * 2;
      storeAt(sums[i], partials, warpId() * perWarp + row * pitch + token);
    }
    barrier();
    forRange(depthWarp, side, depthWarps, [&](Val token) {
      Val first = square * (depthWarps * perWarp) + laneId() * pitch + token;
      operands.storeTotal(firstToken + token, firstRow + laneId(), partials,
                          first, perWarp, depthWarps);
    });
  };
  return {location,
          "exact_product",
          {.threads = warpsPerBlock * warpSize()},
          {1, int64_t{squares} * side, rowBlocks},
          body};
}

} // namespace moe::gen
