// Multiplies plain rows of floats, in f32. Eight lanes share a row, so that a
// load takes whole cache lines: with an atom's four, the matvec takes 1.4 times
// as long.

#include "WarpProduct.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int lanesPerRow = 8;
constexpr int runColumns = lanesPerRow * pieceColumns;

class RowProduct final : public WarpProduct {
public:
  RowProduct(Launch &launch, const Matmul &matmul, const Slice &slice)
      : matmul(matmul), matrix(matmul.matrices.front()), slice(slice),
        inRow{matmul.warp(), 1, lanesPerRow},
        ofRows{matmul.warp(), lanesPerRow, matmul.warp().size / lanesPerRow} {
    for (auto [each, weight, start] :
         llvm::zip(matmul.matrices, matmul.weights,
                   matmul.locate(launch, slice.expert)))
      rows.append(each.locateRows(launch.read(weight) + start, slice.rowTile,
                                  ofRows.get(), ofRows.count));
    early = loadBatch(0);
  }

  Val multiply(Val input, Keep keep) const override {
    Vals sums =
        multiplyBatch(early, input, 0, Vals(rows.size(), constant(f32(), 0)));
    sums = forRange(slice.batch, slice.tiles, slice.batch, sums,
                    [&](Val done, const Vals &last) {
                      return multiplyBatch(loadBatch(done), input, done, last);
                    });
    for (Val &sum : sums)
      sum = inRow.reduce(sum, std::plus<>());
    ifThen(inRow.get() == 0, [&] {
      for (auto [i, sum] : llvm::enumerate(sums))
        keep(i / rowsPerLane(), i % rowsPerLane() * ofRows.count + ofRows.get(),
             sum);
    });
    return {};
  }

private:
  size_t rowsPerLane() const { return tileRows / ofRows.count; }
  int64_t runsPerBatch() const {
    return slice.batch * matrix.tile.depth / runColumns;
  }
  /// The slices take turns, so that a block reads long runs of each row.
  Val ownColumn(Val done, int run) const {
    Val first = done * slice.count + slice.index * slice.batch;
    return first * matrix.tile.depth +
           (run * runColumns + inRow.get() * pieceColumns);
  }

  /// For each run, a piece of each row. Past the end it repeats the last piece,
  /// which then meets zeros.
  Vals loadBatch(Val done) const {
    Vals pieces;
    for (int run = 0; run < runsPerBatch(); ++run) {
      Val column = ownColumn(done, run);
      if (!slice.isInside)
        column = min(column, matrix.columns - pieceColumns);
      for (auto [i, row] : llvm::enumerate(rows)) {
        int bytes = formatOf(i).blockBytes;
        pieces.push_back(loadAligned(vectorOf(pieceColumns * bytes / 4, i32()),
                                     row + column * bytes));
      }
    }
    return pieces;
  }

  const Format &formatOf(size_t row) const {
    return *matmul.matrices[row / rowsPerLane()].tile.format;
  }

  Vals multiplyBatch(ArrayRef<Val> pieces, Val input, Val done,
                     Vals sums) const {
    for (int run = 0; run < runsPerBatch(); ++run) {
      Val values =
          loadValues(matmul, slice, input, ownColumn(done, run), pieceColumns);
      for (auto [i, sum] : llvm::enumerate(sums)) {
        Val words = pieces[run * rows.size() + i];
        for (int k = 0; k < pieceColumns; ++k)
          sum = fma(floatAt(formatOf(i), words, k), values[k], sum);
      }
    }
    return sums;
  }

  const Matmul &matmul;
  const PackedMatrix &matrix;
  Slice slice;
  LaneDigit inRow, ofRows;
  /// The lane's rows of each matrix.
  Vals rows;
  Vals early;
};

} // namespace

std::unique_ptr<WarpProduct> startRowProduct(Launch &launch,
                                             const Matmul &matmul,
                                             const WarpProduct::Slice &slice) {
  return std::make_unique<RowProduct>(launch, matmul, slice);
}

} // namespace moe::gen
