// Stored matrices, whose rows are gathered into the blocks of a `Format`.

#ifndef MOE_LIB_MODEL_CHECKPOINT_MATRICES_H
#define MOE_LIB_MODEL_CHECKPOINT_MATRICES_H

#include "../Ignored.h"
#include "ColumnOrder.h"
#include "Config.h"
#include "Safetensors.h"
#include "moe/Model/Transpose.h"

#include <set>

namespace moe::checkpoint {

/// Hands out stored tensors, and remembers which. Here and below, an error's
/// message continues a sentence that starts with the folder's name.
class TensorFinder {
public:
  explicit TensorFinder(const StoredTensors &tensors) : tensors(tensors) {}

  /// One that has taken nothing yet.
  TensorFinder fresh() const { return TensorFinder(tensors); }
  size_t countTaken() const { return taken.size(); }

  /// Looks without taking. Null if there is no such tensor.
  const StoredTensor *find(const std::string &name) const;
  bool hasPrefix(const std::string &prefix) const;
  /// `stem` and the first of `endings` that starts a name, else the first.
  std::string complete(const std::string &stem,
                       std::initializer_list<const char *> endings) const;
  /// A tensor that must exist, with one of `types`, and `shape`.
  Result<const StoredTensor *>
  take(const std::string &name, std::initializer_list<std::string_view> types,
       const std::vector<int64_t> &shape);
  /// Fails on a layer's tensor that is among `relevant` and was not taken,
  /// unless it is ignored on purpose.
  Status checkAllTaken(const std::string &layerPrefix, Patterns relevant) const;

private:
  const StoredTensors &tensors;
  std::set<const StoredTensor *> taken;
};

/// A weight to look for: one matrix, or a stack of them.
struct MatrixSpec {
  /// Of the float tensor. Those of quantised ones are derived from it.
  std::string name;
  std::optional<int64_t> stack;
  int64_t rows;
  int64_t columns;
  bool transposed = false;
  /// Of a format that comes in several.
  int largestBlock = 128;

  /// The shape of a tensor that has `shape` for each matrix.
  std::vector<int64_t> stacked(std::vector<int64_t> shape) const {
    if (stack)
      shape.insert(shape.begin(), *stack);
    return shape;
  }
  /// That of a tensor with so many entries down and across each matrix.
  std::vector<int64_t> stored(int64_t down, int64_t across) const {
    return stacked(transposed ? std::vector{across, down}
                              : std::vector{down, across});
  }
  /// The name of another tensor of the same module.
  std::string sibling(const std::string &leaf) const {
    return name.substr(0, name.rfind('.') + 1) + leaf;
  }
};

/// Writes some rows of one matrix. Several threads call it at once.
using Gather =
    std::function<Status(int64_t matrix, RowRange rows, uint8_t *blocks)>;

struct Matrices {
  const Format *format = nullptr;
  Gather gather;
  /// Set if the file holds the matrices just as `gather` would give them.
  const uint8_t *mapped = nullptr;
  /// If set, gives an f32 that multiplies a whole matrix.
  Gather factor;
  ColumnOrders orders;
  /// Whether the rows are also of `e4m3_b128`.
  bool sharesScales = false;
};

/// Chooses among the readers below by the tensors that exist.
Result<Matrices> readMatrices(TensorFinder &finder, const MatrixSpec &spec,
                              const Quantization &quantization);
bool hasMatrices(const TensorFinder &finder, const std::string &name);

Result<Matrices> readFloats(TensorFinder &finder, const MatrixSpec &spec);
/// A matrix of one column, from a tensor that lacks that dimension.
Result<Matrices> readVectors(TensorFinder &finder, const MatrixSpec &spec);
// These take a scheme whose groups are from 1 to the matrix's extent.
Result<Matrices> readBytes(TensorFinder &finder, const MatrixSpec &spec,
                           const Scheme &scheme);
Result<Matrices> readFp4(TensorFinder &finder, const MatrixSpec &spec,
                         const Scheme &scheme);
Result<Matrices> readPackedIntegers(TensorFinder &finder,
                                    const MatrixSpec &spec,
                                    const Scheme &scheme);

/// Gives float matrices as f32, and leaves quantised ones as they are.
Matrices widen(Matrices matrices, int64_t columns);
/// The format of a tensor of type F32, F16 or BF16.
const Format *getFloatFormat(const StoredTensor &tensor);
/// `format` is one of those, or null for E8M0.
float readScale(const Format *format, const uint8_t *scales, int64_t index);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_MATRICES_H
