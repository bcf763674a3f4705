// The state of one run, and the parts of the interpreter.

#ifndef MOE_LIB_REFERENCE_FRAME_H
#define MOE_LIB_REFERENCE_FRAME_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Dialect/Moe/Transforms/EmptySlots.h"
#include "moe/Reference/Interpreter.h"

#include <functional>
#include <span>

namespace moe {
struct ModelTensor;
} // namespace moe

namespace moe::reference {

using Row = std::span<double>;
using ConstRow = std::span<const double>;

/// Row `index` of all the rows along the last dimension.
inline ConstRow getRow(const Tensor &tensor, int64_t index) {
  int64_t width = tensor.shape.back();
  return ConstRow(tensor.values).subspan(index * width, width);
}
inline Row getRow(Tensor &tensor, int64_t index) {
  int64_t width = tensor.shape.back();
  return Row(tensor.values).subspan(index * width, width);
}
inline int64_t countRows(const Tensor &tensor) {
  return std::ssize(tensor.values) / tensor.shape.back();
}

/// The id at `index`, if it is in `[0, count)`.
inline std::optional<int64_t> getId(const Tensor &ids, int64_t index,
                                    int64_t count) {
  auto id = static_cast<int64_t>(ids.values[index]);
  return id >= 0 && id < count ? std::optional(id) : std::nullopt;
}

class Frame {
public:
  Frame(mlir::func::FuncOp function, int64_t tokens)
      : emptySlots(function), tokens(tokens) {}

  /// Makes the tensor of `value`, full of zeros.
  Tensor &define(mlir::Value value);
  void defineWeight(mlir::Value value, const ModelTensor *weight) {
    weights[value] = weight;
  }
  void release(mlir::Value value) { tensors.erase(value); }

  /// Decodes a weight on first use.
  const Tensor &operator[](mlir::Value value);
  /// Row `index` of a matrix or a stack of them. Decodes only that row.
  void readRow(mlir::Value matrix, int64_t index, Row row);
  /// Fails once a weight could not be read.
  const Status &getStatus() const { return status; }

  const EmptySlots &getEmptySlots() const { return emptySlots; }
  /// Zeroes the part of `tensor` that belongs to each slot with an invalid id.
  void clearSlots(Tensor &tensor, const SlotIds &slots);

private:
  EmptySlots emptySlots;
  int64_t tokens;
  Status status;
  std::vector<uint8_t> scratch;
  // Boxed, so that references outlast later definitions.
  llvm::DenseMap<mlir::Value, std::unique_ptr<Tensor>> tensors;
  llvm::DenseMap<mlir::Value, const ModelTensor *> weights;
};

/// An elementwise op on one element. A unary op ignores the second argument.
std::function<double(double, double)> getScalarFunction(mlir::Operation *op);
/// Rounds to the nearest even of a float type.
void roundTo(mlir::Type element, Row values);
double sigmoid(double x);
double softplus(double x);

void softmax(Row row);
double sum(ConstRow row);
/// The stable order of `keys`, with NaN last.
std::vector<int64_t> argsort(ConstRow keys, SortOrder order);

/// Fills `result` with the products of `input`'s rows and the rows of `matrix`
/// from `firstRow` on. With `ids`, each row of the result uses its own expert.
void multiply(Frame &frame, mlir::Value matrix, int64_t firstRow,
              const Tensor &input, const Tensor *ids, Tensor &result);

/// These return false for an op that is not theirs.
bool runPrimitive(Frame &frame, mlir::Operation *op);
bool runFused(Frame &frame, mlir::Operation *op);

} // namespace moe::reference

#endif // MOE_LIB_REFERENCE_FRAME_H
