// The GEMM's copying warpgroup. Bulk copies cannot gather, so unless the
// tokens' rows are sorted every thread copies pieces of them, which costs 7%
// more.

#include "Gemm.h"

namespace moe::gen::hopper {

/// Taller boxes are no faster.
static constexpr int boxRows = tileHeightStep;

static int64_t inputRowBytes(const Matmul &matmul) {
  return matmul.input.storedWidth(matmul.op.getDepth()) *
         byteSize(matmul.input.element());
}

Val mapTokens(Launch &launch, const Matmul &matmul) {
  if (!matmul.op.isDense() && !matmul.input.has(RowTraits::Sorted))
    return {};
  int64_t rowBytes = inputRowBytes(matmul);
  return launch.readAsTensor(matmul.input.buffer,
                             {{rowBytes / 2, 2, slabColumns},
                              {.strideBytes = rowBytes,
                               .box = boxRows,
                               .extentPerToken = matmul.slots()}});
}

namespace {

/// Brings a job's rows to the stages. Those past its last have any bits, and
/// their results are never stored.
class Tokens {
public:
  Tokens(const Gemm &gemm, const Job &job)
      : gemm(gemm), stage(gemm.stage), job(job) {
    for (int first = 0; !isMapped() && first < stage.height;
         first += rowsPerPass())
      inputRows.push_back(gemm.inputRowOf(
          job.firstRow +
          min(first + threadId() / piecesPerRow(), job.rows - 1)));
  }

  Val bulkBytes() const {
    return isMapped()
               ? ceilDiv(job.rows, boxRows) * (boxRows * stage.rowBytes())
               : Val(0);
  }

  /// Every producer thread does this.
  void copy(const Ring::Cursor &cursor, Val step) const {
    if (isMapped())
      copyBoxes(cursor, step);
    else
      gather(cursor, step);
  }

private:
  bool isMapped() const { return static_cast<bool>(gemm.tokenMap); }
  int piecesPerRow() const { return stage.rowBytes() / pieceBytes; }
  int rowsPerPass() const { return warpgroupThreads / piecesPerRow(); }

  /// The first warp copies the weights, and the others share these.
  void copyBoxes(const Ring::Cursor &cursor, Val step) const {
    constexpr int warps = warpgroupThreads / warpOf32.size - 1;
    int slabs = stage.rowBytes() / swizzleRowBytes;
    Val warp = warpOf32.id();
    ifThen((warp > 0) & (warpOf32.lane() == 0), [&] {
      forRange((warp - 1) * boxRows, job.rows, warps * boxRows, [&](Val row) {
        for (int slab = 0; slab < slabs; ++slab)
          cursor.copyBox(
              cursor.data() +
                  (slab * stage.slabBytes() + row * swizzleRowBytes),
              gemm.tokenMap,
              {(step * slabs + slab) * slabColumns, job.firstRow + row},
              /*blocks=*/1, /*evictFirst=*/false);
      });
    });
  }

  void gather(const Ring::Cursor &cursor, Val step) const {
    constexpr int piecesPerSlab = swizzleRowBytes / pieceBytes;
    Val piece = threadId() % piecesPerRow();
    Val source = gemm.launch.read(gemm.matmul.input.buffer) +
                 (step * stage.rowBytes() + piece * pieceBytes);
    Val destination =
        cursor.data() +
        (piece / piecesPerSlab * stage.slabBytes() +
         swizzledOffset(threadId() / piecesPerRow(), piece % piecesPerSlab));
    std::function<void(int)> copyFrom = [&](int first) {
      for (int row = first; row < first + tileHeightStep;
           row += rowsPerPass()) {
        // The pins make LLVM keep 32-bit rows, and not 64-bit addresses.
        Val inputRow =
            convertUnsigned(pin(inputRows[row / rowsPerPass()]), i64());
        copyPiece(destination + row * swizzleRowBytes,
                  source + inputRow * inputRowBytes(gemm.matmul));
      }
      if (int next = first + tileHeightStep; next < stage.height)
        ifThen(next < job.rows, [&] { copyFrom(next); });
    };
    copyFrom(0);
  }

  const Gemm &gemm;
  const StageLayout &stage;
  const Job &job;
  Vals inputRows;
};

} // namespace

static void copyJob(const Gemm &gemm, const Ring::Cursor &cursor,
                    const Job &job, llvm::function_ref<void()> nearEnd) {
  Tokens tokens(gemm, job);
  Panels panels(gemm, job);
  Val firstStep = gemm.firstStep(job);
  Val endStep = gemm.endStep(job);
  forRange(firstStep, endStep, 1, [&](Val step) {
    cursor.waitUntilEmpty();
    ifThen(threadId() == 0, [&] {
      job.storeTo(gemm.jobIn(cursor));
      cursor.expectBulkBytes(tokens.bulkBytes() + panels.bulkBytes());
      panels.copyInBulk(cursor, step);
      ifThen(step == max(endStep - 2, firstStep), nearEnd);
    });
    panels.copyInPieces(cursor, step);
    tokens.copy(cursor, step);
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
