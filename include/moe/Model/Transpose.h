#ifndef MOE_MODEL_TRANSPOSE_H
#define MOE_MODEL_TRANSPOSE_H

#include <cstdint>

namespace moe {

/// Some of a matrix's rows, from among those that are evenly spaced.
struct RowRange {
  int64_t first;
  int64_t count;
  int64_t step = 1;
  /// Which of those, or null for the first ones.
  const int32_t *picks = nullptr;

  int64_t operator[](int64_t index) const {
    return first + (picks ? picks[index] : index) * step;
  }
};

/// A matrix whose elements have 1, 2 or 4 bytes, at any alignment.
struct ColumnMajorMatrix {
  const uint8_t *data;
  int64_t rows;
  int64_t columns;
  int elementBytes;

  /// Writes the rows one after another.
  void copyRows(RowRange range, uint8_t *destination) const;
};

} // namespace moe

#endif // MOE_MODEL_TRANSPOSE_H
