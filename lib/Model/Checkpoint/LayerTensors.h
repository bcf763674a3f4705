// Presents stored matrices as one layer's tensors of a GGUF.

#ifndef MOE_LIB_MODEL_CHECKPOINT_LAYERTENSORS_H
#define MOE_LIB_MODEL_CHECKPOINT_LAYERTENSORS_H

#include "Matrices.h"

namespace moe::checkpoint {

/// The matrices that are taken from a stack, and the rows taken from each.
struct Selection {
  int64_t matrices;
  RowRange rows;
  int64_t columns;
  /// Of the matrices that read these ones' results, whose rows then follow it.
  ColumnOrders nextOrders;
};

/// A gate that has no format is absent.
struct Projections {
  Matrices gate, up, down;
  int64_t firstRowOfUp = 0;
};

class LayerTensors {
public:
  LayerTensors(ModelTensors &presented, int64_t layer)
      : presented(presented), prefix("blk." + std::to_string(layer) + ".") {}

  void add(const std::string &name, const Matrices &source,
           std::vector<int64_t> shape, Selection selection);
  /// Gate and up, from one stack that holds both.
  void addHalves(const std::string &suffix, const Matrices &source,
                 std::vector<int64_t> shape, Selection half,
                 bool isInterleaved);
  void addProjections(const std::string &suffix, const MatrixSpec &inward,
                      Projections parts);
  /// `table` is a matrix of type I32 or I64.
  void addIds(const std::string &name, const StoredTensor &table);

private:
  void addOrders(const std::string &stem, const ColumnOrders &orders,
                 std::vector<int64_t> shape);

  ModelTensors &presented;
  std::string prefix;
};

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_LAYERTENSORS_H
