// Finds stored tensors, and reads those that hold floats.

#include "Matrices.h"

#include "moe/Format/Format.h"
#include "moe/Model/FileText.h"
#include "moe/Support/Shape.h"

#include <algorithm>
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

static Result<Matrices> readFloatsOfShape(TensorFinder &finder,
                                          const MatrixSpec &spec,
                                          std::vector<int64_t> shape) {
  auto tensor = finder.take(spec.name, {"BF16", "F16", "F32"},
                            spec.stacked(std::move(shape)));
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
  return readFloatsOfShape(finder, spec,
                           spec.transposed
                               ? std::vector{spec.columns, spec.rows}
                               : std::vector{spec.rows, spec.columns});
}

Result<Matrices> readVectors(TensorFinder &finder, const MatrixSpec &spec) {
  return readFloatsOfShape(finder, spec, {spec.rows});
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

static bool hasInt4(const TensorFinder &finder, const MatrixSpec &spec) {
  return spec.name.ends_with(".weight") && finder.find(spec.sibling("qweight"));
}

bool hasMatrices(const TensorFinder &finder, const std::string &name) {
  return finder.find(name) || finder.find(name + "_blocks") ||
         finder.find(name + "_packed") || hasInt4(finder, {name});
}

Result<Matrices> readMatrices(TensorFinder &finder, const MatrixSpec &spec,
                              const Quantization &quantization) {
  using enum Quantization::Method;
  auto undeclared = [&](std::string_view kind) {
    return makeError("holds '", spec.name, "' as ", kind, ", but config.json ",
                     "has no quantization_config that says so");
  };
  Quantization::Method method = quantization.method;
  if (hasInt4(finder, spec))
    return method == GptqV1 || method == GptqV2 || method == GptqSymmetric ||
                   method == Awq
               ? readInt4(finder, spec, quantization)
               : undeclared("GPTQ or AWQ");
  if (finder.find(spec.name + "_packed"))
    return isPacked(method) ? readInt4(finder, spec, quantization)
                            : undeclared("packed int4");
  if (finder.find(spec.name + "_blocks"))
    return method == Mxfp4 ? readMxfp4(finder, spec) : undeclared("MXFP4");
  const StoredTensor *tensor = finder.find(spec.name);
  if (tensor && tensor->type == "F8_E4M3")
    return method == Fp8 ? readFp8(finder, spec, quantization)
                         : undeclared("FP8");
  return readFloats(finder, spec);
}

} // namespace moe::checkpoint
