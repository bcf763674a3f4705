// The GEMM's copying warpgroup. Weights come in bulk, a panel at a time. Bulk
// copies cannot gather, so every thread copies pieces of the tokens' rows.

#include "HopperGemm.h"

namespace moe::gen::hopper {

static Val jobCount(const Gemm &gemm) {
  Val tiles = gemm.sorted.tiles
                  ? load(i32(), gemm.launch.write(gemm.sorted.tiles))
                  : ceilDiv(gemm.tokens, gemm.stage.height);
  return tiles * gemm.stage.panelPairs();
}

/// Within an expert the tiles vary fastest, so that blocks which run together
/// read the same weights.
static Job jobAt(const Gemm &gemm, Val index) {
  int64_t panelPairs = gemm.stage.panelPairs();
  Val entry = gemm.sorted.tiles
                  ? loadAligned(vectorOf(TileEntryFields, i32()),
                                gemm.launch.write(gemm.sorted.tiles) +
                                    (index / panelPairs + 1) * tileEntryBytes)
                  : makeVector({0, 0, gemm.tokens, 0});
  Val rows = entry[TileExpertRows];
  Val tiles = ceilDiv(rows, gemm.stage.height);
  Val height = ceilDiv(rows, tiles * heightStep) * heightStep;
  Val inExpert = index - entry[TileExpertFirstTile] * panelPairs;
  Val skipped = inExpert % tiles * height;
  return {entry[TileExpert], entry[TileExpertFirstRow] + skipped,
          min(rows - skipped, height), inExpert / tiles};
}

static Val inputRowOf(const Gemm &gemm, Val sortedRow) {
  if (gemm.inputIsSorted)
    return sortedRow;
  Val pair = gemm.pairOf(sortedRow);
  return gemm.matmul.sharesInput() ? pair / gemm.matmul.slots() : pair;
}

static void copyPanels(const Gemm &gemm, const Ring::Cursor &cursor,
                       const Job &job, Val step) {
  const StageLayout &stage = gemm.stage;
  cursor.expectBulkBytes(stage.matrix(0).panelStepBytes() +
                         stage.matrix(1).panelStepBytes());
  for (int side : {0, 1}) {
    const PackedMatrix &matrix = stage.matrix(side);
    // An odd last panel comes twice, and its second results are dropped.
    Val panel = stage.isGated()
                    ? job.panelPair
                    : min(job.panelPair * 2 + side, matrix.panels() - 1);
    Buffer weight =
        side ? gemm.matmul.weights.back() : gemm.matmul.weights.front();
    Val source = gemm.launch.read(weight) +
                 matrix.tileOffset(job.expert, panel * tilesPerPanel) +
                 wide(step) * matrix.panelStepBytes();
    cursor.copyBulk(cursor.data() + stage.panelOffset(side), source,
                    matrix.panelStepBytes());
  }
}

static void copyJob(const Gemm &gemm, const Ring::Cursor &cursor,
                    const Job &job, llvm::function_ref<void()> nearEnd) {
  const StageLayout &stage = gemm.stage;
  constexpr int piecesPerSlab = swizzleRowBytes / pieceBytes;
  int stepBytes = stage.depth() * 2;
  int piecesPerRow = stepBytes / pieceBytes;
  int rowsPerPass = warpgroupThreads / piecesPerRow;
  int64_t rowBytes = paddedWidth(stage.matrix(0).columns) * 2;

  Val piece = threadId() % piecesPerRow;
  Val ownRow = threadId() / piecesPerRow;
  Val ownOffset = piece / piecesPerSlab * stage.slabBytes() +
                  swizzledOffset(ownRow, piece % piecesPerSlab);
  Vals inputRows;
  for (int first = 0; first < stage.height; first += rowsPerPass)
    inputRows.push_back(
        inputRowOf(gemm, job.firstRow + min(first + ownRow, job.rows - 1)));

  forRange(stage.matrix(0).depthSteps(), [&](Val step) {
    cursor.waitUntilEmpty();
    ifThen(threadId() == 0, [&] {
      job.storeTo(gemm.jobIn(cursor));
      copyPanels(gemm, cursor, job, step);
      ifThen(step == std::max<int64_t>(stage.matrix(0).depthSteps() - 2, 0),
             nearEnd);
    });
    // The pins make LLVM keep 32-bit rows, and not 64-bit addresses.
    Val source = (gemm.launch.read(gemm.matmul.input.buffer) +
                  (step * stepBytes + piece * pieceBytes));
    Val destination = cursor.data() + ownOffset;
    // Rows past these keep stale bits. Their results are never stored.
    std::function<void(int)> copyFrom = [&](int first) {
      for (int row = first; row < first + heightStep; row += rowsPerPass) {
        Val inputRow =
            convertUnsigned(pin(inputRows[row / rowsPerPass]), i64());
        copyPiece(destination + row * swizzleRowBytes,
                  source + inputRow * rowBytes);
      }
      if (int next = first + heightStep; next < stage.height)
        ifThen(next < job.rows, [&] { copyFrom(next); });
    };
    copyFrom(0);
    cursor.arriveAfterPieces();
    cursor.advance();
  });
}

/// Jobs differ in width, so after its first a block takes whichever is next.
/// Each job draws one number, which leaves the counter at zero again.
static void copyDrawnJobs(const Gemm &gemm, const Ring::Cursor &cursor,
                          Val jobs) {
  Val counter = gemm.launch.write(gemm.sorted.tiles) + 4;
  // Two, since a thread may draw again before another has read the last number.
  Val mailboxes = sharedMemory(8);
  Variable mailbox(0);
  Variable index(blockId());
  Variable drawn(0);
  ifThen(index.get() < jobs, [&] {
    repeatWhile([&] {
      copyJob(gemm, cursor, jobAt(gemm, index.get()),
              [&] { drawn.set(atomicCount(counter, jobs - 1)); });
      ifThen(threadId() == 0,
             [&] { storeAt(drawn.get(), mailboxes, mailbox.get()); });
      meet(producerBarrier, warpgroupThreads);
      index.set(loadAt(i32(), mailboxes, mailbox.get()) + blockCount());
      mailbox.set(mailbox.get() ^ 1);
      return index.get() < jobs;
    });
  });
}

void produce(const Gemm &gemm) {
  Ring::Cursor cursor(gemm.ring);
  if (gemm.sorted.tiles)
    copyDrawnJobs(gemm, cursor, jobCount(gemm));
  else
    forRange(blockId(), jobCount(gemm), blockCount(), [&](Val index) {
      copyJob(gemm, cursor, jobAt(gemm, index), [] {});
    });

  cursor.waitUntilEmpty();
  ifThen(threadId() == 0, [&] {
    Job{0, 0, 0, 0}.storeTo(gemm.jobIn(cursor));
    cursor.expectBulkBytes(0);
  });
  cursor.arriveAfterPieces();
  // A thread must not exit while its copies are under way.
  cursor.waitUntilFull();
}

} // namespace moe::gen::hopper
