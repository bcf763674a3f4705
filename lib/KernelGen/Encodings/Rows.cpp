#include "moe/KernelGen/Encodings/Rows.h"

using namespace mlir;

namespace moe::gen {

Val columnAt(ColumnOrder order, Val position) {
  if (order == ColumnOrder::Natural)
    return position;
  Val pair = position % columnRun / 8;
  Val quarter = position % 8 / 2;
  return position / columnRun * columnRun + quarter * 32 + pair * 2 +
         position % 2;
}

Val loadPadded(Type element, Val row, Val first, int lanes, int64_t width) {
  // Loading from a clamped column needs no branch, so loads stay in flight.
  auto loadOrZero = [&](Val column, int count) {
    Val inside = column < width;
    Val address = row + select(inside, column, 0) * byteSize(element);
    return select(inside, loadAligned(vectorOf(count, element), address), 0);
  };
  if (width % lanes == 0)
    return loadOrZero(first, lanes);
  Vals values;
  for (int lane = 0; lane < lanes; ++lane)
    values.push_back(loadOrZero(first + lane, 1));
  return makeVector(values);
}

} // namespace moe::gen
