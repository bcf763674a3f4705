// Which work the GEMM's blocks take, and in which order.

#include "Gemm.h"

namespace moe::gen::hopper {

JobList::JobList(const Gemm &gemm)
    : gemm(gemm),
      jobs{gemm.launch.write(gemm.sorted.tiles), gemm.tokens,
           gemm.sorted.tileHeight, countPanelPairs(gemm.stage.matrices)},
      wholeJobs(jobs.count()), splitJobs(0) {
  if (!gemm.splitsDepth())
    return;
  splitJobs =
      min(wholeJobs, gemm.schedule.getSplitJobs() / gemm.clusterBlocks());
  // Parts that follow each other gain nothing if each job has its own block.
  if (!gemm.schedule.getPartsOverlap())
    splitJobs =
        select(wholeJobs * gemm.clusterBlocks() > blockCount(), splitJobs, 0);
  wholeJobs = wholeJobs - splitJobs;
}

Val JobList::size() const {
  return wholeJobs + splitJobs * gemm.schedule.getSplitK();
}

/// No block of a cluster may sit a job out, so both do one that is too low.
static GemmJob ownHalf(GemmJob job) {
  Val half =
      min(ceilDiv(job.rows, 2 * tileHeightStep) * tileHeightStep, job.rows);
  Val takesRest = (rankInCluster() == 1) & (half < job.rows);
  job.firstRow = job.firstRow + select(takesRest, half, 0);
  job.rows = select(takesRest, job.rows - half, half);
  return job;
}

Job JobList::operator[](Val index) const {
  Val number = index;
  Span span(0, gemm.schedule.getSplitK(), 0);
  if (gemm.splitsDepth()) {
    // All first parts come first, so a part seldom waits for the one before it.
    Val isSplit = index >= wholeJobs;
    Val part = (index - wholeJobs) / max(splitJobs, 1);
    Val slot = (index - wholeJobs) % max(splitJobs, 1);
    number = select(isSplit, wholeJobs + slot, index);
    if (gemm.clusterBlocks() > 1)
      slot = slot * gemm.clusterBlocks() + rankInCluster();
    span.bits = select(isSplit, Span(part, part + 1, slot).bits, span.bits);
  }
  GemmJob job = jobs.at(number);
  return {gemm.clusterBlocks() > 1 ? ownHalf(job) : job, span};
}

namespace {

/// Tells all producer threads of a cluster the number that one of them drew.
class Mailbox {
public:
  explicit Mailbox(const Gemm &gemm) : gemm(gemm) {}

  Val drawsNumbers() const {
    return gemm.clusterBlocks() > 1 ? (threadId() == 0) & (rankInCluster() == 0)
                                    : threadId() == 0;
  }

  Val share(Val number) const {
    return gemm.clusterBlocks() > 1 ? shareInCluster(number)
                                    : shareInBlock(number);
  }

private:
  /// Takes two boxes in turn, since a thread may post again before another has
  /// read the last number.
  Val shareInBlock(Val number) const {
    Val box = state.get();
    state.set(box ^ 1);
    ifThen(drawsNumbers(), [&] { storeAt(number, gemm.mailbox, box); });
    meet(producerBarrier, warpgroupThreads);
    return loadAt(i32(), gemm.mailbox, box);
  }

  /// Numbers rise, so a changed one is new. None is overwritten unread: a job
  /// has more steps than the ring has stages, and each stage needs all threads.
  Val shareInCluster(Val number) const {
    ifThen(drawsNumbers(), [&] {
      for (int rank = 0; rank < gemm.clusterBlocks(); ++rank)
        storeOrdered(number + 1, inBlock(gemm.mailbox, rank),
                     kern::Ordering::Volatile);
    });
    Val last = state.get();
    repeatWhile([&] {
      state.set(loadOrdered(i32(), gemm.mailbox, kern::Ordering::Volatile));
      return state.get() == last;
    });
    return state.get() - 1;
  }

  const Gemm &gemm;
  Variable state{0};
};

} // namespace

void JobList::takeInTurn(JobBody body) const {
  Val cluster = blockId() / gemm.clusterBlocks();
  Val clusters = blockCount() / gemm.clusterBlocks();
  if (!gemm.sorted.tiles) {
    forRange(cluster, size(), clusters,
             [&](Val index) { body((*this)[index], [] {}); });
    return;
  }
  // A block that has not started must not own a part that others wait for, so
  // with split jobs the first is drawn too.
  Val undrawn = gemm.splitsDepth() ? Val(0) : clusters;
  // Each cluster stops after one blank, which leaves the counter at zero again.
  Val lastNumber = size() + clusters - undrawn - 1;
  Val counter = jobs.table + 4;
  Mailbox mailbox(gemm);
  Variable drawn(0);
  auto draw = [&] {
    ifThen(mailbox.drawsNumbers(),
           [&] { drawn.set(atomicCount(counter, lastNumber)); });
  };
  Variable index(cluster);
  if (gemm.splitsDepth()) {
    draw();
    index.set(mailbox.share(drawn.get()));
  }
  ifThen(index.get() < size(), [&] {
    repeatWhile([&] {
      body((*this)[index.get()], draw);
      index.set(mailbox.share(drawn.get()) + undrawn);
      return index.get() < size();
    });
  });
}

} // namespace moe::gen::hopper
