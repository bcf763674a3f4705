// Gathers weights that have a code in each byte: FP8 and int8.

#include "Groups.h"
#include "moe/Format/Format.h"

#include <algorithm>
#include <cstring>

namespace moe::checkpoint {

namespace {
struct ByteMatrices {
  MatrixSpec spec;
  Scheme scheme;
  int blockSize;
  const uint8_t *codes, *scales;
  const Format *scaleFormat;

  Status operator()(int64_t matrix, RowRange range, uint8_t *out) const;
  float getScale(int64_t matrix, int64_t row, int64_t column) const;
};
} // namespace

float ByteMatrices::getScale(int64_t matrix, int64_t row,
                             int64_t column) const {
  int64_t down = countGroups(spec.rows, scheme.groupRows);
  int64_t across = countGroups(spec.columns, scheme.groupColumns);
  row /= scheme.groupRows;
  column /= scheme.groupColumns;
  int64_t index = spec.transposed ? column * down + row : row * across + column;
  return readScale(scaleFormat, scales, matrix * down * across + index);
}

Status ByteMatrices::operator()(int64_t matrix, RowRange range,
                                uint8_t *out) const {
  int64_t columns = spec.columns;
  const uint8_t *start = codes + matrix * spec.rows * columns;
  std::vector<uint8_t> upright(spec.transposed ? range.count * columns : 0);
  if (spec.transposed)
    ColumnMajorMatrix{start, spec.rows, columns, 1}.copyRows(range,
                                                             upright.data());
  // The format's integers are stored plus 128.
  uint8_t flip = scheme.method == Scheme::Method::Int8 ? 0x80 : 0;
  for (int64_t i = 0; i < range.count; ++i) {
    const uint8_t *row =
        spec.transposed ? &upright[i * columns] : start + range[i] * columns;
    for (int64_t column = 0; column < columns; column += blockSize) {
      float scale = getScale(matrix, range[i], column);
      std::memcpy(out, &scale, sizeof scale);
      out = std::transform(row + column, row + column + blockSize,
                           out + sizeof scale,
                           [flip](uint8_t code) { return code ^ flip; });
    }
  }
  return {};
}

Result<Matrices> readBytes(TensorFinder &finder, const MatrixSpec &spec,
                           const Scheme &scheme) {
  bool isFloat = scheme.method == Scheme::Method::Fp8;
  auto codes = finder.take(spec.name, {isFloat ? "F8_E4M3" : "I8"},
                           spec.stored(spec.rows, spec.columns));
  MOE_TRY(codes);
  std::string name = nameScales(finder, spec);
  const StoredTensor *found = finder.find(name);
  auto scales = finder.take(
      name, {"F32", "BF16", "F16", "F8_E8M0", "U8"},
      isSingle(found) && !spec.stack
          ? found->shape
          : spec.stored(countGroups(spec.rows, scheme.groupRows),
                        countGroups(spec.columns, scheme.groupColumns)));
  MOE_TRY(scales);
  Result<int> blockSize = chooseBlockSize(spec, scheme.groupColumns);
  MOE_TRY(blockSize);
  bool isPower = found->type == "F8_E8M0" || found->type == "U8";
  return Matrices{
      .format = findFormat((isFloat ? "e4m3_g" : "int8_g") +
                           std::to_string(*blockSize)),
      .gather = ByteMatrices{spec, scheme, *blockSize, (*codes)->bytes.data(),
                             found->bytes.data(),
                             isPower ? nullptr : getFloatFormat(*found)},
      .sharesScales = isFloat && *blockSize == 128 &&
                      (scheme.groupRows % Format::sharingRows == 0 ||
                       scheme.groupRows == spec.rows)};
}

} // namespace moe::checkpoint
