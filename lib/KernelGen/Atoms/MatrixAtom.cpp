#include "moe/KernelGen/Atoms/MatrixAtom.h"

using namespace mlir;

namespace moe::gen {

Val LaneDigit::get() const {
  Val high = warp.lane() / stride;
  return stride * count == warp.size ? high : high % count;
}

Val LaneDigit::reduce(Val value, function_ref<Val(Val, Val)> combine) const {
  for (int distance = count / 2; distance > 0; distance /= 2)
    value = combine(value, shuffle(value, warp.lane() ^ (distance * stride)));
  return value;
}

MatrixAtom MatrixAtom::of(const Target &target, Type element) {
  Warp warp{target.tileLanes()};
  LaneDigit quad{warp, 4, warp.size / 4};
  LaneDigit inQuad{warp, 1, 4};
  LaneDigit sixteen{warp, 16, warp.size / 16};
  LaneDigit inSixteen{warp, 1, 16};
  switch (target.matrix) {
  case Target::Matrix::MmaK8:
  case Target::Matrix::MmaK16:
    return {Kind::Matrix, 8, quad, inQuad, quad, inQuad, true, element};
  case Target::Matrix::Dot:
    return {Kind::Dot, 4, quad, inQuad, quad, inQuad, true, element};
  // Cooperative matrices get their operands from such lanes, through memory.
  case Target::Matrix::Cooperative:
  case Target::Matrix::Fma:
    return {Kind::Dot,      4,       quad,
            inQuad,         quad,    inQuad,
            true,           element, /*isScalar=*/true,
            target.warpSize};
  case Target::Matrix::WmmaReplicated:
    return {Kind::Replicated, 16,        inSixteen, sixteen,
            sixteen,          inSixteen, true,      element};
  case Target::Matrix::Wmma:
  case Target::Matrix::Mfma:
    return {Kind::Matrix, 16,        inSixteen, sixteen,
            sixteen,      inSixteen, false,     element};
  case Target::Matrix::None:
    break;
  }
  llvm_unreachable("every GPU has a matrix instruction");
}

MatrixAtom MatrixAtom::asDot(Type operands) const {
  return {Kind::Dot, depth.count, row,      depth,    row,
          depth,     true,        operands, isScalar, shuffledLanes};
}

Val MatrixAtom::ownSumRow(int index) const {
  return interleavesSums ? sumRow.get() + index * sumRow.count
                         : sumRow.get() * sumRowsPerLane() + index;
}

std::pair<Val, Val> MatrixAtom::holderOfSumRow(Val rowOfTile) const {
  if (interleavesSums)
    return {rowOfTile % sumRow.count, rowOfTile / sumRow.count};
  return {rowOfTile / sumRowsPerLane(), rowOfTile % sumRowsPerLane()};
}

Vals MatrixAtom::operand(ArrayRef<Val> pairs) const {
  if (kind != Kind::Replicated)
    return Vals(pairs);
  Val isLower = depth.get() == 0;
  Vals registers;
  for (Val own : pairs) {
    Val other = shuffle(own, warp().lane() ^ depth.stride);
    registers.push_back(select(isLower, own, other));
    registers.push_back(select(isLower, other, own));
  }
  return registers;
}

Vals MatrixAtom::multiply(ArrayRef<Val> a, ArrayRef<Val> b,
                          ArrayRef<Val> sums) const {
  auto instruction = [&](ArrayRef<Val> x, ArrayRef<Val> y, ArrayRef<Val> z) {
    SmallVector<Value> addends = valuesOf(z);
    return valsOf(kern::MmaOp::create(builder(), ValueRange(addends).getTypes(),
                                      valuesOf(x), valuesOf(y), addends,
                                      element.isF16())
                      .getResults());
  };
  if (kind != Kind::Dot)
    return instruction(a, b, sums);
  size_t perColumn = size_t{1} * registersPerStrand() * quartersPerLane();
  size_t width = b.size() / perColumn;
  Vals next(sums);
  for (size_t term = 0; term < perColumn; ++term)
    for (auto [i, sum] : llvm::enumerate(next))
      sum = instruction(a[term * rowsPerLane() + i / width],
                        b[i % width * perColumn + term], sum)[0];
  return next;
}

Vals MatrixAtom::collect(ArrayRef<Val> sums) const {
  Vals kept(sums);
  if (kind != Kind::Dot)
    return kept;
  // In each round a lane keeps half of the columns and gives away the others.
  for (int distance = 1; distance < depth.count; distance *= 2) {
    Val keepsOdd = (depth.get() & distance) != 0;
    Vals next;
    for (size_t i = 0; i < kept.size(); i += 2) {
      Val given = select(keepsOdd, kept[i], kept[i + 1]);
      Val received = shuffle(given, warp().lane() ^ (distance * depth.stride));
      next.push_back(select(keepsOdd, kept[i + 1], kept[i]) + received);
    }
    kept = next;
  }
  return kept;
}

void keepOrder() { kern::KeepOrderOp::create(builder()); }

} // namespace moe::gen
