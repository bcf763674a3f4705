#include "moe/Model/Transpose.h"

#include <algorithm>
#include <cstring>

namespace moe {

template <int Bytes>
static void copyInTiles(const ColumnMajorMatrix &matrix, RowRange range,
                        uint8_t *destination) {
  // A tile uses up each cache line that it reads or writes.
  constexpr int64_t tile = 64 / Bytes;
  int64_t rows = matrix.rows;
  int64_t columns = matrix.columns;
  const uint8_t *source = matrix.data;
  for (int64_t top = 0; top < range.count; top += tile)
    for (int64_t left = 0; left < columns; left += tile)
      for (int64_t i = top; i < std::min(top + tile, range.count); ++i)
        for (int64_t j = left; j < std::min(left + tile, columns); ++j)
          std::memcpy(destination + (i * columns + j) * Bytes,
                      source + (j * rows + range[i]) * Bytes, Bytes);
}

void ColumnMajorMatrix::copyRows(RowRange range, uint8_t *destination) const {
  auto copy = elementBytes == 1   ? copyInTiles<1>
              : elementBytes == 2 ? copyInTiles<2>
                                  : copyInTiles<4>;
  copy(*this, range, destination);
}

} // namespace moe
