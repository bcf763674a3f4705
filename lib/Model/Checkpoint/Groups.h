#ifndef MOE_LIB_MODEL_CHECKPOINT_GROUPS_H
#define MOE_LIB_MODEL_CHECKPOINT_GROUPS_H

#include "Matrices.h"

namespace moe::checkpoint {

/// How many groups of `size` cover a positive `extent`. The last may be short.
inline int64_t countGroups(int64_t extent, int64_t size) {
  return (extent - 1) / size + 1;
}

/// A tensor of one number may have any rank.
inline bool isSingle(const StoredTensor *tensor) {
  return tensor &&
         (tensor->shape.empty() || tensor->shape == std::vector<int64_t>{1});
}

/// Despite its name, the "inverse" scale multiplies the codes too.
inline std::string nameScales(const TensorFinder &finder,
                              const MatrixSpec &spec) {
  for (const std::string &name : {spec.name + "_scale", spec.sibling("scale")})
    if (finder.find(name))
      return name;
  return spec.name + "_scale_inv";
}

/// The largest block of a format that fills the rows and lies in one group.
inline Result<int> chooseBlockSize(const MatrixSpec &spec,
                                   int64_t groupColumns) {
  for (int size : {128, 32})
    if (size <= spec.largestBlock && spec.columns % size == 0 &&
        groupColumns % size == 0)
      return size;
  return makeError("quantises '", spec.name, "' in rows of ", spec.columns,
                   " and groups of ", groupColumns,
                   "; both must be multiples of 32");
}

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_GROUPS_H
