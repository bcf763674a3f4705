// Reading weights, and multiplying by them.

#include "Frame.h"

#include "moe/Format/Format.h"
#include "moe/Model/Model.h"

#include "llvm/Support/Endian.h"

#include <map>

using namespace mlir;

namespace moe::reference {

void Frame::readRow(Value matrix, int64_t index, Row row) {
  const ModelTensor *weight = weights.lookup(matrix);
  if (!weight) {
    llvm::copy(getRow(*tensors.at(matrix), index), row.begin());
    return;
  }
  int64_t width = std::ssize(row);
  auto op = matrix.getDefiningOp<WeightOp>();
  // The elements before the row. A slice of a vector starts within its row.
  int64_t start =
      index * width + static_cast<int64_t>(op.getFirstExpert().value_or(0)) *
                          llvm::product_of(getShape(op).drop_front());
  auto bytesOf = [&](int64_t count) -> size_t {
    return weight->format ? weight->format->rowBytes(count)
                          : count * sizeof(int32_t);
  };
  Result<const uint8_t *> data =
      weight->data.read(bytesOf(start), bytesOf(width), scratch);
  if (!data) {
    status = data.error();
    return;
  }
  if (!weight->format) {
    for (int64_t i = 0; i < width; ++i)
      row[i] = static_cast<int32_t>(
          llvm::support::endian::read32le(*data + bytesOf(i)));
    return;
  }
  std::vector<float> decoded(width);
  weight->format->decode(*data, decoded);
  llvm::copy(decoded, row.begin());
}

const Tensor &Frame::operator[](Value value) {
  if (!tensors.contains(value)) {
    Tensor &tensor = define(value);
    for (int64_t row = 0; row < countRows(tensor); ++row)
      readRow(value, row, getRow(tensor, row));
  }
  return *tensors.at(value);
}

static double dot(const double *a, const double *b, size_t size) {
  double total = 0;
  for (size_t i = 0; i < size; ++i)
    total += a[i] * b[i];
  return total;
}

void multiply(Frame &frame, Value matrix, int64_t firstRow, const Tensor &input,
              const Tensor *ids, Tensor &result) {
  ArrayRef<int64_t> shape = getShape(matrix);
  std::map<int64_t, std::vector<int64_t>> rowsByExpert;
  for (int64_t row = 0; row < countRows(result); ++row)
    if (auto expert = ids ? getId(*ids, row, shape[0]) : 0)
      rowsByExpert[*expert].push_back(row);

  // Each row of a weight is decoded once, and only if its expert was chosen.
  int64_t rowsPerInput = ids ? ids->shape[1] / input.shape[1] : 1;
  std::vector<double> weightRow(shape.back());
  for (const auto &[expert, rows] : rowsByExpert) {
    int64_t first = (ids ? expert * shape[1] : 0) + firstRow;
    for (int64_t column = 0; column < result.shape.back(); ++column) {
      frame.readRow(matrix, first + column, weightRow);
      for (int64_t row : rows)
        getRow(result, row)[column] =
            dot(weightRow.data(), getRow(input, row / rowsPerInput).data(),
                weightRow.size());
    }
  }
}

} // namespace moe::reference
