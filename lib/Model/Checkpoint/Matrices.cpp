// Finds stored tensors, and reads those that hold floats.

#include "Matrices.h"

#include "moe/Format/Format.h"
#include "moe/Model/FileText.h"
#include "moe/Support/Shape.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace moe::checkpoint {

const StoredTensor *TensorFinder::find(const std::string &name) const {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

bool TensorFinder::hasPrefix(const std::string &prefix) const {
  auto next = tensors.lower_bound(prefix);
  return next != tensors.end() && next->first.starts_with(prefix);
}

std::string
TensorFinder::complete(const std::string &stem,
                       std::initializer_list<const char *> endings) const {
  for (const char *ending : endings)
    if (hasPrefix(stem + ending))
      return stem + ending;
  return stem + *endings.begin();
}

Result<const StoredTensor *>
TensorFinder::take(const std::string &name,
                   std::initializer_list<std::string_view> types,
                   const std::vector<int64_t> &shape) {
  const StoredTensor *tensor = find(name);
  if (!tensor)
    return makeError("has no tensor '", name, "'");
  if (std::ranges::find(types, tensor->type) == types.end()) {
    std::string list;
    for (std::string_view type : types)
      list.append(list.empty() ? "" : " or ").append(type);
    return makeError("has a tensor '", name, "' of type ",
                     printable(tensor->type), "; expected ", list);
  }
  if (tensor->shape != shape)
    return makeError("has a tensor '", name, "' of shape ",
                     formatShape(tensor->shape), "; config.json implies ",
                     formatShape(shape));
  taken.insert(tensor);
  return tensor;
}

Status TensorFinder::checkAllTaken(const std::string &layerPrefix,
                                   Patterns relevant) const {
  for (auto next = tensors.lower_bound(layerPrefix);
       next != tensors.end() && next->first.starts_with(layerPrefix); ++next) {
    if (taken.contains(&next->second))
      continue;
    std::string name = next->first.substr(layerPrefix.size());
    if (matches(relevant, name) && !matches(ignoredTensors, name))
      return makeError("has a tensor '", printable(next->first),
                       "', for which the block that config.json describes has ",
                       "no place");
  }
  return {};
}

const Format *getFloatFormat(const StoredTensor &tensor) {
  return findFormat(tensor.type == "F32"   ? "f32"
                    : tensor.type == "F16" ? "f16"
                                           : "bf16");
}

float readScale(const Format *format, const uint8_t *scales, int64_t index) {
  if (!format)
    return scales[index] == 255 ? NAN : std::ldexp(1.0F, scales[index] - 127);
  float scale = 0;
  if (format->blockBytes == sizeof scale)
    std::memcpy(&scale, scales + index * sizeof scale, sizeof scale);
  else
    format->decode(scales + index * format->blockBytes, {&scale, 1});
  return scale;
}

static Result<Matrices> readFloatsOfShape(TensorFinder &finder,
                                          const MatrixSpec &spec,
                                          const std::vector<int64_t> &shape) {
  auto tensor = finder.take(spec.name, {"BF16", "F16", "F32"}, shape);
  MOE_TRY(tensor);
  const Format *format = getFloatFormat(**tensor);
  const uint8_t *data = (*tensor)->bytes.data();
  int64_t rowBytes = format->rowBytes(spec.columns);
  auto gather = [=, rows = spec.rows, columns = spec.columns,
                 transposed = spec.transposed](int64_t matrix, RowRange range,
                                               uint8_t *out) {
    const uint8_t *start = data + matrix * rows * rowBytes;
    if (transposed)
      ColumnMajorMatrix{start, rows, columns, format->blockBytes}.copyRows(
          range, out);
    else
      for (int64_t i = 0; i < range.count; ++i)
        std::memcpy(out + i * rowBytes, start + range[i] * rowBytes, rowBytes);
    return Status();
  };
  return Matrices{format, gather, spec.transposed ? nullptr : data};
}

Result<Matrices> readFloats(TensorFinder &finder, const MatrixSpec &spec) {
  return readFloatsOfShape(finder, spec, spec.stored(spec.rows, spec.columns));
}

Result<Matrices> readVectors(TensorFinder &finder, const MatrixSpec &spec) {
  return readFloatsOfShape(finder, spec, spec.stacked({spec.rows}));
}

Matrices widen(Matrices matrices, int64_t columns) {
  const Format *f32 = findFormat("f32");
  if (matrices.format == f32 || matrices.format->isQuantized())
    return matrices;
  auto gather = [=](int64_t matrix, RowRange range, uint8_t *out) -> Status {
    std::vector<float> wide(range.count * columns);
    std::vector<uint8_t> narrow(matrices.format->rowBytes(std::ssize(wide)));
    MOE_TRY(matrices.gather(matrix, range, narrow.data()));
    matrices.format->decode(narrow.data(), wide);
    std::memcpy(out, wide.data(), wide.size() * sizeof(float));
    return {};
  };
  return {f32, gather};
}

} // namespace moe::checkpoint
