// A target's matrix instruction, and which lane holds which of its elements.
//
// Weights are its A, with 16 rows, and tokens are the columns of its B. A row's
// depth has four quarters, of which a step multiplies four terms each. Their
// order is free, so long as A and B agree.

#ifndef MOE_KERNELGEN_ATOMS_MATRIXATOM_H
#define MOE_KERNELGEN_ATOMS_MATRIXATOM_H

#include "moe/KernelGen/Builder/Warp.h"
#include "moe/Target/Target.h"

namespace moe::gen {

/// The rows of a warp's fragment, and the depth of one step.
constexpr int tileRows = 16;
constexpr int stepColumns = 16;
constexpr int quarters = 4;

/// A digit of the lane's number: `lane / stride % count`.
struct LaneDigit {
  Warp warp;
  int stride;
  int count;

  Val get() const;
  /// Combines the values of the lanes that differ only in this digit.
  Val reduce(Val value, llvm::function_ref<Val(Val, Val)> combine) const;
};

struct MatrixAtom {
  enum class Kind : uint8_t {
    Matrix,
    /// Each half of the warp needs the other's operands too.
    Replicated,
    /// A lane multiplies its own terms by every column, and `collect` adds.
    Dot
  };

  /// The target's, for operands of f16, bf16 or, with `Matrix::Fma`, f32.
  static MatrixAtom of(const Target &target, mlir::Type element);
  /// The same A, of which each lane multiplies its own terms.
  MatrixAtom asDot(mlir::Type operands) const;

  Kind kind;
  int columns;
  /// A lane has the rows `row + i * row.count` of A, the column `row` of B, and
  /// the share `depth` of the quarters of both.
  LaneDigit row, depth;
  /// It has these shares of the result's rows and columns.
  LaneDigit sumRow, sumColumn;
  /// Its rows of the result are `sumRow.count` apart, rather than neighbours.
  bool interleavesSums;
  mlir::Type element;
  /// Lanes have no instruction that multiplies pairs into f32, and none that
  /// permutes bytes.
  bool isScalar = false;
  /// A shuffle stays within so many neighbours. Zero stands for all.
  int shuffledLanes = 0;

  /// The threads that share a tile.
  Warp warp() const { return row.warp; }
  /// The registers that a step takes of one strand.
  int registersPerStrand() const { return element.isF32() ? 4 : 2; }

  /// Each row of A is split in four along K. A lane's parts, its strands, are
  /// numbered row first.
  int rowsPerLane() const { return tileRows / row.count; }
  int quartersPerLane() const { return quarters / depth.count; }
  int strands() const { return rowsPerLane() * quartersPerLane(); }
  Val ownRow(int index) const { return row.get() + index * row.count; }
  Val ownQuarter(int index) const {
    return depth.get() * quartersPerLane() + index;
  }

  /// A lane's results are numbered column first.
  int sumRowsPerLane() const { return tileRows / sumRow.count; }
  int sumColumnsPerLane() const { return columns / sumColumn.count; }
  Val ownSumRow(int index) const;
  /// The `sumRow` of the lanes that have a row of the result, and its index.
  std::pair<Val, Val> holderOfSumRow(Val rowOfTile) const;
  /// What `multiply` takes and gives for all the columns.
  int sumsPerLane() const {
    return sumRowsPerLane() *
           (kind == Kind::Dot ? columns : sumColumnsPerLane());
  }

  /// Where a dot has a strand's sum for a column, among those of all runs.
  int indexOfSum(int strand, int column) const {
    return column / columns * sumsPerLane() + strand * columns +
           column % columns;
  }

  /// The columns of B of which a lane loads its quarters.
  int columnsPerLane() const { return kind == Kind::Dot ? columns : 1; }
  Val ownColumn(int index) const {
    return kind == Kind::Dot ? index : row.get();
  }

  /// Takes a step's first register from each strand, then the second ones and
  /// so on, and gives the instruction's.
  Vals operand(llvm::ArrayRef<Val> pairs) const;
  /// `b` is the operands of the lane's columns. A dot takes any number.
  Vals multiply(llvm::ArrayRef<Val> a, llvm::ArrayRef<Val> b,
                llvm::ArrayRef<Val> sums) const;
  /// Turns the last sums into the lane's results.
  Vals collect(llvm::ArrayRef<Val> sums) const;
};

/// See `kern.keep_order`.
void keepOrder();

} // namespace moe::gen

#endif // MOE_KERNELGEN_ATOMS_MATRIXATOM_H
