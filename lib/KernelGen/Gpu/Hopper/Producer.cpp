// The GEMM's copying warpgroup. Weights come in bulk, a panel at a time. Bulk
// copies cannot gather, so every thread copies pieces of the tokens' rows.

#include "Gemm.h"

namespace moe::gen::hopper {

static TileAddress panelStep(const Gemm &gemm, const Job &job,
                             const Vals &starts, int side, Val step) {
  const PackedMatrix &matrix = gemm.stage.matrix(side);
  // An odd last panel comes twice, and its second results are dropped.
  Val panel = gemm.stage.isGated()
                  ? job.group
                  : min(job.group * 2 + side, matrix.panels() - 1);
  Buffer weight =
      side ? gemm.matmul.weights.back() : gemm.matmul.weights.front();
  Val expert =
      gemm.launch.read(weight) + (side ? starts.back() : starts.front());
  return matrix.advance(matrix.locate(expert, panel * tilesPerPanel), step);
}

/// In a cluster each block copies one of the panels to both.
static void copyPanels(const Gemm &gemm, const Ring::Cursor &cursor,
                       const Job &job, const Vals &starts, Val step) {
  const StageLayout &stage = gemm.stage;
  cursor.expectBulkBytes(stage.end() - stage.panelOffset(0));
  for (int side : {0, 1}) {
    auto copy = [&] {
      const PackedMatrix &matrix = stage.matrix(side);
      TileAddress panel = panelStep(gemm, job, starts, side, step);
      cursor.copyBulk(cursor.data() + stage.panelOffset(side), panel.own,
                      matrix.panelStepBytes(),
                      gemm.schedule.getStreamsWeights());
      // The next step wants the same spans.
      if (matrix.panelSpanBytes())
        cursor.copyBulk(cursor.data() + stage.spanOffset(side), panel.span,
                        matrix.panelSpanBytes(), /*evictFirst=*/false);
    };
    if (gemm.clusterBlocks() > 1)
      ifThen(rankInCluster() == side, copy);
    else
      copy();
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
        gemm.inputRowOf(job.firstRow + min(first + ownRow, job.rows - 1)));

  Vals starts = gemm.matmul.locate(gemm.launch, job.expert);
  Val firstStep = gemm.firstStep(job);
  Val endStep = gemm.endStep(job);
  forRange(firstStep, endStep, 1, [&](Val step) {
    cursor.waitUntilEmpty();
    ifThen(threadId() == 0, [&] {
      job.storeTo(gemm.jobIn(cursor));
      copyPanels(gemm, cursor, job, starts, step);
      ifThen(step == max(endStep - 2, firstStep), nearEnd);
    });
    // The pins make LLVM keep 32-bit rows, and not 64-bit addresses.
    Val source = (gemm.launch.read(gemm.matmul.input.buffer) +
                  (step * stepBytes + piece * pieceBytes));
    Val destination = cursor.data() + ownOffset;
    // Rows past these keep stale bits. Their results are never stored.
    std::function<void(int)> copyFrom = [&](int first) {
      for (int row = first; row < first + tileHeightStep; row += rowsPerPass) {
        Val inputRow =
            convertUnsigned(pin(inputRows[row / rowsPerPass]), i64());
        copyPiece(destination + row * swizzleRowBytes,
                  source + inputRow * rowBytes);
      }
      if (int next = first + tileHeightStep; next < stage.height)
        ifThen(next < job.rows, [&] { copyFrom(next); });
    };
    copyFrom(0);
    cursor.arriveAfterPieces();
    cursor.advance();
  });
}

void produce(const Gemm &gemm) {
  Ring::Cursor cursor(gemm.ring);
  JobList(gemm).takeInTurn(
      [&](const Job &job, llvm::function_ref<void()> nearEnd) {
        copyJob(gemm, cursor, job, nearEnd);
      });

  cursor.waitUntilEmpty();
  ifThen(threadId() == 0, [&] {
    Job{{0, 0, 0, 0}}.storeTo(gemm.jobIn(cursor));
    cursor.expectBulkBytes(0);
  });
  cursor.arriveAfterPieces();
  // A thread must not exit while its copies are under way.
  cursor.waitUntilFull();
}

} // namespace moe::gen::hopper
