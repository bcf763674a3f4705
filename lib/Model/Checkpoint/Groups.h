#ifndef MOE_LIB_MODEL_CHECKPOINT_GROUPS_H
#define MOE_LIB_MODEL_CHECKPOINT_GROUPS_H

#include "Matrices.h"

namespace moe::checkpoint {

/// How many groups of `size` cover a positive `extent`. The last may be short.
inline int64_t countGroups(int64_t extent, int64_t size) {
  return (extent - 1) / size + 1;
}

/// The largest block of a format that fills the rows and lies in one group.
inline Result<int> chooseBlockSize(const MatrixSpec &spec,
                                   int64_t groupColumns) {
  for (int size : {128, 32})
    if (spec.columns % size == 0 && groupColumns % size == 0)
      return size;
  return makeError("quantises '", spec.name, "' in rows of ", spec.columns,
                   " and groups of ", groupColumns,
                   "; both must be multiples of 32");
}

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_GROUPS_H
