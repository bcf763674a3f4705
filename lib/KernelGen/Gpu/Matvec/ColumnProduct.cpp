// Multiplies columns of 16-bit floats, in f32. A lane has a piece of the
// block's rows, in a few neighbouring columns at a time.

#include "WarpProduct.h"

using namespace mlir;

namespace moe::gen {
namespace {

constexpr int pieceRows = 8;
constexpr int piecesInFlight = 8;

class ColumnProduct final : public WarpProduct {
public:
  ColumnProduct(Launch &launch, const Matmul &matmul, const Slice &slice)
      : matmul(matmul), matrix(matmul.matrices.front()), slice(slice),
        inColumn{matmul.warp(), 1, matrix.matvecRows() / pieceRows},
        ofColumns{matmul.warp(), inColumn.count,
                  matmul.warp().size / inColumn.count},
        ownColumns(piecesInFlight / static_cast<int>(matmul.matrices.size())) {
    Val row = slice.rowTile * tileRows + inColumn.get() * pieceRows;
    for (auto [weight, start] :
         llvm::zip(matmul.weights, matmul.locate(launch, slice.expert)))
      starts.push_back(launch.read(weight) + start + row * 2);
    early = loadRun(0);
  }

  Val multiply(Val input, Keep keep) const override {
    Vals sums = multiplyRun(
        early, input, 0, Vals(starts.size() * pieceRows, constant(f32(), 0)));
    sums = forRange(1, slice.tiles * matrix.tile.depth / runColumns(), 1, sums,
                    [&](Val run, const Vals &last) {
                      return multiplyRun(loadRun(run), input, run, last);
                    });
    for (Val &sum : sums)
      sum = ofColumns.reduce(sum, std::plus<>());
    ifThen(ofColumns.get() == 0, [&] {
      for (auto [i, sum] : llvm::enumerate(sums))
        keep(i / pieceRows, inColumn.get() * pieceRows + i % pieceRows, sum);
    });
    return {};
  }

private:
  int runColumns() const { return ofColumns.count * ownColumns; }
  Val firstColumn(Val run) const {
    return (run * slice.count + slice.index) * runColumns() +
           ofColumns.get() * ownColumns;
  }

  /// Past the end it repeats the last columns, which then meet zeros.
  Vals loadRun(Val run) const {
    Val first = firstColumn(run);
    if (!slice.isInside)
      first = min(first, matrix.columns - ownColumns);
    Vals pieces;
    for (int column = 0; column < ownColumns; ++column)
      for (auto [each, start] : llvm::zip(matmul.matrices, starts))
        pieces.push_back(
            loadAligned(vectorOf(pieceRows / 2, i32()),
                        start + wide(first) * each.sourceColumnBytes() +
                            column * each.sourceColumnBytes()));
    return pieces;
  }

  Vals multiplyRun(ArrayRef<Val> pieces, Val input, Val run, Vals sums) const {
    Val values = loadValues(matmul, slice, input, firstColumn(run), ownColumns);
    for (int column = 0; column < ownColumns; ++column)
      for (auto [i, sum] : llvm::enumerate(sums)) {
        Val words = pieces[column * starts.size() + i / pieceRows];
        int row = static_cast<int>(i % pieceRows);
        sum =
            fma(floatAt(*matrix.tile.format, words, row), values[column], sum);
      }
    return sums;
  }

  const Matmul &matmul;
  const PackedMatrix &matrix;
  Slice slice;
  LaneDigit inColumn, ofColumns;
  int ownColumns;
  /// The lane's piece of each matrix's first column.
  Vals starts;
  Vals early;
};

} // namespace

std::unique_ptr<WarpProduct>
startColumnProduct(Launch &launch, const Matmul &matmul,
                   const WarpProduct::Slice &slice) {
  return std::make_unique<ColumnProduct>(launch, matmul, slice);
}

} // namespace moe::gen
