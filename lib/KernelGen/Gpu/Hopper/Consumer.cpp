// The GEMM's multiplying warps, which take the jobs that the stages name.

#include "Gemm.h"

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
        atNarrowestWidth(ownRows(job), widths, [&](int width, int fullRows) {
          finish(job, multiply(job, width), fullRows);
        });
      });
      return job.rows > 0;
    });
  }

private:
  /// The second warpgroup has no part of an odd last panel, and stores nothing.
  Val ownRows(const Job &job) const {
    int64_t panels = stage.matrix(0).panels();
    if (stage.isGated() || panels % 2 == 0)
      return job.rows;
    return shuffle(select(2 * job.group + warp / 4 < panels, job.rows, 1), 0);
  }

  /// The sums of both tiles.
  Vals multiply(const Job &job, int width) {
    Vals initial(width, constant(f32(), 0));
    if (gemm.splitsDepth() && !gemm.schedule.getPartsOverlap())
      initial = Handover(gemm, job.span, warp).receive(initial, /*add=*/false);
    // With the maximum LLVM sees that the loop runs, and merges no sums.
    Val steps = max(gemm.endStep(job) - gemm.firstStep(job), 1);
    return multiplyStages(gemm, cursor, warp, steps, pin(initial));
  }

  void finish(const Job &job, Vals sums, int fullRows) const {
    auto store = [&] {
      gemm.store(job, stage.firstTileOf(job.group, warp), splitByTile(sums),
                 fullRows);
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
