#ifndef MOE_LIB_IMPORT_GGMLMEMORY_H
#define MOE_LIB_IMPORT_GGMLMEMORY_H

#include "moe/Import/GgmlGraph.h"

namespace moe {

/// ggml's nodes may write over memory that other tensors show, and the IR's
/// values never change. This finds the values that such a write has outdated.
class GgmlMemory {
public:
  explicit GgmlMemory(const GgmlGraph &graph);

  /// The tensor that node `index` writes over, if any.
  std::optional<size_t> findOverwritten(size_t index) const;
  /// Call it for each node in turn, once its sources are read.
  void noteWrite(size_t index);
  /// The value of tensor `index` is now that of `source`, or a view of it.
  void noteSameValue(size_t index, size_t source) {
    times[index] = times[source];
  }
  bool isOutdated(size_t index) const;

private:
  const std::vector<GgmlTensor> &tensors;
  /// For each tensor: the one that owns its memory, and the node as of which
  /// its value holds.
  std::vector<size_t> owners, times;
  /// For each owner, the nodes that have written over it.
  std::vector<std::vector<size_t>> writes;
};

} // namespace moe

#endif // MOE_LIB_IMPORT_GGMLMEMORY_H
