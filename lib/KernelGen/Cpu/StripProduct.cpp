// A lone row decodes the weights in registers as they stream by. Several rows
// share a decoded panel, which stays in the first-level cache. Both do the same
// arithmetic.

#include "StripProduct.h"

#include "moe/KernelGen/Builder/Vectors.h"

using namespace mlir;

namespace moe::gen {

/// Half of the smallest first-level cache.
static constexpr int64_t panelWeights = 16384;
/// The next panel is fetched during this many passes over the present one.
static constexpr int64_t prefetchPasses = 4;

/// Adds one step's products to the sums of the rows whose blocks are given.
static Vals multiplyStep(const StripProduct &product, const StripStep &weights,
                         ArrayRef<Val> blocks, Vals sums) {
  const ByteDot &dot = product.layout.dot;
  for (int group = 0; group < roundedBlock / dot.group; ++group) {
    int first = group * dot.group;
    Vals codes;
    Vals seeds;
    for (Val block : blocks) {
      codes.push_back(block + first);
      if (dot.bias != 0)
        seeds.push_back(product.input.loadSeed(dot, block, group));
    }
    Vals integers = dot.multiply(
        product.layout.width,
        [&](int quad) { return weights.operand(first / 4 + quad); }, codes,
        seeds);
    Val scale = weights.scale(group);
    Val offset = dot.hasOffsets() ? weights.offset(group) : Val();
    for (auto [sum, integer, block] : llvm::zip(sums, integers, blocks)) {
      sum = fma(convert(integer, f32()), scale * RoundedRows::loadScale(block),
                sum);
      if (offset)
        sum = fma(offset, product.input.loadSum(dot, block, group), sum);
    }
  }
  return sums;
}

static Type sumsType(const Strips &layout) {
  return vectorOf(layout.width, f32());
}

static Val pinSums(const Strips &layout, Val sums) {
  Val bits = bitcast(sums, vectorOf(layout.width, i32()));
  return bitcast(joinLanes(pin(splitLanes(bits, layout.dot.isa->lanes))),
                 sums.type());
}

static void multiplyLoneRow(const StripProduct &product, Val row) {
  const Strips &layout = product.layout;
  Val input = product.inputOf(row);
  Val ahead =
      product.nextStrip ? product.nextStrip : product.strip + streamAheadBytes;
  CacheLevel level = product.nextStrip ? CacheLevel::Second : CacheLevel::First;
  int64_t stepBytes = layout.blockBytes() / layout.stepsPerBlock();
  Vals sums = layout.forEachStep(
      product.strip, wide(0),
      wide(product.depth / layout.dot.format->blockSize),
      constant(sumsType(layout), 0),
      [&](const StripStep &weights, Val step, const Vals &last) {
        prefetchBytes(ahead + step * stepBytes, stepBytes, level);
        Vals next = multiplyStep(product, weights,
                                 input + step * product.input.blockBytes, last);
        // Or LLVM gathers the prefetches of unrolled steps into one burst.
        if (product.nextStrip)
          next[0] = pinSums(layout, next[0]);
        return next;
      });
  store(sums[0], product.sumsOf(row));
}

namespace {

/// Decoded steps: the operands, then each group's scale, then its offset.
class Panel {
public:
  Panel(const Strips &layout, int64_t steps)
      : layout(layout), groups(roundedBlock / layout.dot.group),
        vectorsPerStep(quads + groups * (layout.dot.hasOffsets() ? 2 : 1)),
        memory(stackMemory(steps * vectorsPerStep * layout.width * 4)) {}

  void write(Val step, const StripStep &weights) const {
    for (int quad = 0; quad < quads; ++quad)
      store(weights.operand(quad), addressOf(step, quad));
    for (int group = 0; group < groups; ++group) {
      store(weights.scale(group).as(sumsType(layout)),
            addressOf(step, quads + group));
      if (layout.dot.hasOffsets())
        store(weights.offset(group), addressOf(step, quads + groups + group));
    }
  }

  StripStep read(Val step) const {
    auto from = [=, this](int first, Type element) {
      return [=, this](int i) {
        return load(vectorOf(layout.width, element),
                    addressOf(step, first + i));
      };
    };
    return {from(0, i32()), from(quads, f32()), from(quads + groups, f32())};
  }

private:
  static constexpr int quads = roundedBlock / 4;

  Val addressOf(Val step, int vector) const {
    int bytes = layout.width * 4;
    return memory + step * (vectorsPerStep * bytes) + vector * bytes;
  }

  const Strips &layout;
  int groups;
  int vectorsPerStep;
  Val memory;
};

} // namespace

/// Rows past the last repeat it.
static void multiplyInPanels(const StripProduct &product, Val rows) {
  const Strips &layout = product.layout;
  int registerRows = layout.dot.isa->registerRows;
  int64_t blocks = product.depth / layout.dot.format->blockSize;
  int64_t panelBlocks = llvm::divideCeilSigned(
      blocks,
      llvm::divideCeilSigned(product.depth * layout.width, panelWeights));
  int64_t fetchBytes = llvm::divideCeilSigned(
      layout.blockBytes(), layout.stepsPerBlock() * prefetchPasses);
  Panel panel(layout, panelBlocks * layout.stepsPerBlock());

  forRange(0, wide(blocks), panelBlocks, [&](Val firstBlock) {
    Val count = min(blocks - firstBlock, panelBlocks);
    Val steps = count * layout.stepsPerBlock();
    Val next =
        (product.nextStrip ? product.nextStrip
                           : product.strip + count * layout.blockBytes()) +
        firstBlock * layout.blockBytes();
    layout.forEachStep(product.strip, firstBlock, count, {},
                       [&](const StripStep &weights, Val step, const Vals &) {
                         panel.write(step, weights);
                         return Vals{};
                       });

    forRange(0, rows, registerRows, [&](Val firstRow) {
      Val pass = min(firstRow / registerRows, prefetchPasses - 1);
      Val ahead = next + pass * steps * fetchBytes;
      Val skipped =
          firstBlock * (layout.stepsPerBlock() * product.input.blockBytes);
      Vals inputs;
      Vals initial;
      for (int i = 0; i < registerRows; ++i) {
        inputs.push_back(product.inputOf(min(firstRow + i, rows - 1)) +
                         skipped);
        initial.push_back(
            select(firstBlock == 0, 0,
                   load(sumsType(layout), product.sumsOf(firstRow + i))));
      }
      Vals sums = forRange(0, steps, 1, initial, [&](Val step, Vals last) {
        prefetchBytes(ahead + step * fetchBytes, fetchBytes,
                      CacheLevel::Second);
        Vals at = inputs;
        for (Val &input : at)
          input = input + step * product.input.blockBytes;
        return multiplyStep(product, panel.read(step), at, std::move(last));
      });
      for (int i = 0; i < registerRows; ++i)
        store(sums[i], product.sumsOf(firstRow + i));
    });
  });
}

void StripProduct::emit(Val rows) const {
  // Memory is several times as fast in order as across the rows.
  if (nextStrip)
    touchBytes(strip, layout.stripBytes(depth));
  // A lone row costs about as much as two or three rows of a pass.
  int registerRows = layout.dot.isa->registerRows;
  Val rest = rows % registerRows;
  Val shared = select(2 * rest < registerRows, rows - rest, rows);
  ifThen(shared > 0, [&] { multiplyInPanels(*this, shared); });
  forRange(shared, rows, 1, [&](Val row) { multiplyLoneRow(*this, row); });
}

} // namespace moe::gen
