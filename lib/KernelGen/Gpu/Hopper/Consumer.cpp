// The GEMM's multiplying warps. Each has two tiles of weights: it decodes the
// next step of both while the tensor cores run the last one.

#include "Gemm.h"

#include "moe/KernelGen/Encodings/Fragment.h"

namespace moe::gen::hopper {
namespace {

class Consumer {
public:
  Consumer(const Gemm &gemm, Val warp)
      : gemm(gemm), stage(gemm.stage), cursor(gemm.ring), warp(warp) {}

  void emit() {
    llvm::SmallVector<int> widths = {8};
    for (int width = tileHeightStep; width <= stage.height;
         width += tileHeightStep)
      widths.push_back(width);
    repeatWhile([&] {
      cursor.waitUntilFull();
      Job job = Job::loadFrom(gemm.jobIn(cursor));
      ifThen(job.rows > 0, [&] {
        atNarrowestWidth(job.rows, widths, [&](int width, int fullRows) {
          finish(job, multiply(job, width), fullRows);
        });
      });
      return job.rows > 0;
    });
  }

private:
  /// Where in a stage the warp's first or second tile is.
  TileAddress locate(Val data, int side) const {
    int panel = stage.isGated() ? side : 0;
    Val index = stage.isGated() ? warp : 2 * warp + side;
    const TileLayout &tile = stage.matrix(side).tile;
    return {data + (stage.panelOffset(panel) + index * tile.bytes),
            data + (stage.spanOffset(panel) + index * tile.spanBytes)};
  }

  /// Runs the products of the cursor's stage, and releases it.
  TileSums multiplyStage(TileSums sums) {
    cursor.waitUntilFull();
    fenceAsyncProxy();
    Val data = cursor.data();
    std::array<TileFragments, 2> tiles = {
        TileFragments(stage.matrix(0).tile, locate(data, 0)),
        TileFragments(stage.matrix(1).tile, locate(data, 1))};

    for (int step = 0; step < stage.matrix(0).tile.steps(); ++step) {
      int byte = step * stepColumns * 2;
      int offset =
          byte / swizzleRowBytes * stage.slabBytes() + byte % swizzleRowBytes;
      Val b = describeOperand(data, offset);
      std::array<Vals, 2> a = {pin(tiles[0].decode(step)),
                               pin(tiles[1].decode(step))};
      fenceProducts();
      for (int side : {0, 1})
        sums[side] = startProduct(a[side], b, sums[side]);
      commitProducts();
      // ptxas reserves throughout the kernel what a product still reads at the
      // end of a loop. The other warpgroup fills the pause.
      waitForProducts(step + 1 < stage.matrix(0).tile.steps() ? 1 : 0);
    }
    gemm.ring.release(cursor.stage());
    cursor.advance();
    return {pin(sums[0]), pin(sums[1])};
  }

  static TileSums split(llvm::ArrayRef<Val> both) {
    size_t count = both.size() / 2;
    return {Vals(both.take_front(count)), Vals(both.take_back(count))};
  }

  /// The sums of both tiles.
  Vals multiply(const Job &job, int width) {
    auto depthStep = [&](Val, const Vals &both) {
      TileSums sums = multiplyStage(split(both));
      sums[0].append(sums[1]);
      return sums[0];
    };
    Vals initial(width, constant(f32(), 0));
    if (gemm.splitsDepth() && !gemm.schedule.getPartsOverlap())
      initial = Handover(gemm, job.span, warp).receive(initial, /*add=*/false);
    // With the maximum LLVM sees that the loop runs, and merges no sums.
    Val steps = max(gemm.endStep(job) - gemm.firstStep(job), 1);
    return forRange(0, steps, 1, pin(initial), depthStep);
  }

  void finish(const Job &job, Vals sums, int fullRows) const {
    auto store = [&] {
      Val rowTile =
          (job.group * tilesPerPanel + warp) * stage.matrix(0).tilesPerWarp;
      gemm.store(job, rowTile, split(sums), fullRows);
    };
    if (!gemm.splitsDepth()) {
      store();
      return;
    }
    Handover handover(gemm, job.span, warp);
    if (gemm.schedule.getPartsOverlap())
      sums = handover.receive(sums, /*add=*/true);
    handover.sendOrFinish(sums, store);
  }

  const Gemm &gemm;
  const StageLayout &stage;
  Ring::Cursor cursor;
  Val warp;
};

} // namespace

void consume(const Gemm &gemm, Val warp) { Consumer(gemm, warp).emit(); }

} // namespace moe::gen::hopper
