#include "TokenRing.h"

#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/Builder/Warp.h"

using namespace mlir;

namespace moe::gen {

TokenRing::TokenRing(const RingShape &shape, Val memory, Val input,
                     const PackedMatrix &matrix, int rows,
                     function_ref<Val(Val)> inputRowOf)
    : shape(shape), matrix(matrix), memory(memory), input(input),
      width(paddedWidth(matrix.columns)) {
  for (int pass = 0; pass < shape.passes(rows); ++pass)
    inputRows.push_back(inputRowOf(threadId() / shape.piecesPerRow() +
                                   pass * shape.rowsPerPass()));
  if (!shape.copiesAsync) {
    storePieces(0, loadPieces(0));
    return;
  }
  for (int step = 0; step + 1 < shape.stages; ++step)
    startCopies(step);
}

/// Eight neighbouring lanes meet different banks, whether they copy a row, read
/// one quarter of eight rows, or read all quarters of one or two.
Val TokenRing::offsetOf(Val row, Val piece) const {
  if (shape.isPadded)
    return row * shape.pitch() + (piece % shape.piecesPerQuarter() * quarters +
                                  piece / shape.piecesPerQuarter()) *
                                     RingShape::pieceBytes;
  // Such rows begin in other banks, so only every fourth needs to differ.
  if (shape.isRounded)
    return row * shape.rowBytes() +
           (piece ^ (piece / RingShape::piecesInBanks & row / 4)) *
               RingShape::pieceBytes;
  Val swizzled = piece ^ (piece / RingShape::piecesInBanks * 2) ^
                 (row % shape.rowsReadTogether);
  return row * shape.rowBytes() + swizzled * RingShape::pieceBytes;
}

Val TokenRing::stageOf(Val step) const {
  return memory + step % shape.stages * shape.stageBytes();
}

Val TokenRing::sourceOf(Val step, int pass) const {
  Val piece = threadId() % shape.piecesPerRow();
  Val column = matrix.firstColumn(step * (shape.depth / stepColumns) +
                                      piece % shape.piecesPerQuarter() *
                                          RingShape::stepsPerPiece,
                                  piece / shape.piecesPerQuarter());
  Val offset = shape.isRounded
                   ? step * shape.rowBytes() + piece * RingShape::pieceBytes
                   : column * 2;
  // The pin makes LLVM keep 32-bit rows, and not 64-bit addresses.
  Val row = convertUnsigned(pin(inputRows[pass]), i64());
  return input + offset + row * (width / shape.depth * shape.rowBytes());
}

Val TokenRing::destinationOf(Val step, int pass) const {
  // The pattern repeats after eight rows.
  int first = pass * shape.rowsPerPass();
  Val own = offsetOf(threadId() / shape.piecesPerRow() + first % 8,
                     threadId() % shape.piecesPerRow());
  return stageOf(step) + own + first / 8 * 8 * shape.pitch();
}

/// The threads that are left over from whole rows do not.
Val TokenRing::copies(Val condition) const {
  int copiers = shape.rowsPerPass() * shape.piecesPerRow();
  return copiers < shape.threads ? condition & (threadId() < copiers)
                                 : condition;
}

void TokenRing::startCopies(Val step) const {
  ifThen(copies(step < width / shape.depth), [&] {
    for (int pass = 0; pass < std::ssize(inputRows); ++pass) {
      Value source = sourceOf(step, pass).value();
      kern::CopyAsyncOp::create(builder(), source,
                                destinationOf(step, pass).value());
    }
  });
  kern::CommitCopiesOp::create(builder());
}

Vals TokenRing::loadPieces(Val step) const {
  Vals pieces;
  for (int pass = 0; pass < std::ssize(inputRows); ++pass)
    pieces.push_back(loadAligned(vectorOf(4, i32()), sourceOf(step, pass)));
  return pieces;
}

void TokenRing::storePieces(Val step, ArrayRef<Val> pieces) const {
  ifThen(copies(constant(integer(1), 1)), [&] {
    for (int pass = 0; pass < std::ssize(pieces); ++pass)
      storeAligned(pieces[pass], destinationOf(step, pass));
  });
}

/// The one barrier both publishes this step's stage and frees the last one's.
void TokenRing::advance(Val step, function_ref<void()> use) const {
  if (shape.copiesAsync) {
    kern::AwaitCopiesOp::create(builder(), shape.stages - 2);
    barrier();

    startCopies(step + (shape.stages - 1));
    use();
    return;
  }
  barrier();
  Vals pieces = loadPieces(min(step + 1, width / shape.depth - 1));
  if (shape.isCramped) {
    storePieces(step + 1, pieces);
    return use();
  }
  keepOrder();
  use();
  keepOrder();
  storePieces(step + 1, pieces);
}

Val TokenRing::locate(Val step, int firstRow, Val row, Val quarter,
                      int piece) const {
  Val own = offsetOf(row, quarter * shape.piecesPerQuarter() + piece);
  return stageOf(step) + own + firstRow * shape.pitch();
}

Val TokenRing::locateRounded(Val step, int firstRow, Val row,
                             Val offset) const {
  return stageOf(step) + offsetOf(row, offset / RingShape::pieceBytes) +
         firstRow * shape.rowBytes();
}

} // namespace moe::gen
