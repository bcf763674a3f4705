#include "LayerReader.h"

#include "moe/Support/Shape.h"

#include <cmath>

namespace moe {

template <typename T>
T LayerReader::valueOr(const Result<T> &result, T harmless) {
  if (!result && status)
    status = result.error();
  return result ? *result : harmless;
}

void LayerReader::fail(const Error &problem) {
  if (status)
    status = makeError("'", model.getPath(), "' ", problem.message);
}

std::string LayerReader::keyName(const std::string &key) const {
  return std::string(architecture) + "." + key;
}

bool LayerReader::hasKey(const std::string &key) const {
  return model.findMetadata(keyName(key)).has_value();
}

std::string LayerReader::text(const std::string &key) {
  return valueOr(model.getString(keyName(key)), std::string());
}

int64_t LayerReader::integer(const std::string &key, int64_t min, int64_t max,
                             std::optional<int64_t> fallback) {
  int64_t value = valueOr(model.getInteger(keyName(key), layer, fallback), min);
  if (value >= min && value <= max)
    return value;
  fail(makeError("has ", keyName(key), " = ", value, "; expected ", min, " to ",
                 max));
  return min;
}

float LayerReader::real(const std::string &key,
                        std::optional<double> fallback) {
  auto value = static_cast<float>(
      valueOr(model.getFloat(keyName(key), layer, fallback), 1.0));
  if (!std::isfinite(value) || value < 0)
    fail(makeError("has ", keyName(key), " = ", value,
                   "; expected a finite number that is not negative"));
  return value;
}

std::string LayerReader::tensorName(const std::string &name) const {
  return getLayerPrefix(layer) + name;
}

const ModelTensor *LayerReader::find(const std::string &name) const {
  return model.findTensor(tensorName(name));
}

int64_t LayerReader::extent(const std::string &name, size_t fromLast) {
  const ModelTensor *tensor = find(name);
  if (!tensor) {
    fail(makeError("has no tensor '", tensorName(name), "'"));
    return 1;
  }
  const std::vector<int64_t> &shape = tensor->shape;
  int64_t size = fromLast < shape.size() ? shape.rbegin()[fromLast] : 1;
  if (size >= 1 && size <= INT32_MAX)
    return size;
  fail(makeError("has a tensor '", tensor->name, "' of the impossible shape ",
                 formatShape(shape)));
  return 1;
}

Weight LayerReader::matrix(const std::string &name,
                           std::vector<int64_t> shape) {
  taken.insert(name);
  const auto *tensor = valueOr<const ModelTensor *>(
      model.getTensor(tensorName(name), shape), nullptr);
  return {tensorName(name), std::move(shape),
          tensor ? tensor->format : nullptr};
}

Weight LayerReader::ofType(const std::string &name, std::vector<int64_t> shape,
                           std::string_view type) {
  const ModelTensor *tensor = find(name);
  if (tensor && tensor->typeName != type)
    fail(makeError("has a tensor '", tensor->name, "' of type ",
                   tensor->typeName, "; expected ", type));
  return matrix(name, std::move(shape));
}

Weight LayerReader::floats(const std::string &name,
                           std::vector<int64_t> shape) {
  return ofType(name, std::move(shape), "f32");
}

Weight LayerReader::optionalFloats(const std::string &name,
                                   std::vector<int64_t> shape) {
  return has(name) ? floats(name, std::move(shape)) : Weight();
}

Weight LayerReader::integers(const std::string &name,
                             std::vector<int64_t> shape) {
  const ModelTensor *tensor = find(name);
  taken.insert(name);
  if (tensor && tensor->typeName == "i32" && tensor->hasShape(shape))
    return {tensor->name, std::move(shape)};
  return ofType(name, std::move(shape), "i32");
}

} // namespace moe
