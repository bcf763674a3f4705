#include "core/HostWeights.h"

#include "moe/Format/Format.h"
#include "moe/Model/BlockSummary.h"
#include "moe/Model/FileText.h"
#include "moe/Model/Transpose.h"
#include "moe/Support/Shape.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;

static std::vector<int64_t> shapeOf(const schema::Weight &weight) {
  return {weight.shape()->begin(), weight.shape()->end()};
}

/// The weight's bytes in `tensor`, which has all experts or only the weight's.
static Result<TensorData> select(const ModelTensor &tensor,
                                 const schema::Weight &weight,
                                 bool hasAllExperts) {
  const schema::Slice *slice = hasAllExperts ? weight.slice() : nullptr;
  std::vector<int64_t> shape = shapeOf(weight);
  uint64_t partBytes = weightBytes(weight);
  uint64_t parts = 1;
  if (slice) {
    partBytes /= shape[0];
    parts = shape[0] = slice->experts();
  }
  if (!tensor.hasType(weight.format()->string_view()) ||
      !tensor.hasShape(shape))
    return makeError("tensor ", printable(tensor.name), " is ", tensor.typeName,
                     " ", formatShape(tensor.shape),
                     ", but the artifact expects ", weight.format()->str(), " ",
                     formatShape(shape));
  if (tensor.data.size() % parts || tensor.data.size() / parts != partBytes)
    return makeError("tensor ", printable(tensor.name), " has ",
                     tensor.data.size(), " bytes, but its type and shape take ",
                     parts * partBytes);
  return tensor.data.slice(slice ? slice->first() * partBytes : 0,
                           weightBytes(weight));
}

bool runtime::needsTurning(const schema::Weight &weight, bool isColumnMajor) {
  return isColumnMajor != (weight.column_major() && !weight.turned());
}

/// The weight's matrices in the order that its loading or its kernels read.
static Result<TensorData> oriented(const TensorData &data, bool isColumnMajor,
                                   const schema::Weight &weight,
                                   std::string_view name) {
  if (!needsTurning(weight, isColumnMajor))
    return data;
  if (!data.data())
    return makeError("tensor ", printable(name),
                     " is not stored as plain rows, so its graph must not call "
                     "it column_major");
  std::vector<int64_t> shape = shapeOf(weight);
  const Format &format = *storageFormat(weight);
  if (shape.size() < 2 || format.blockSize != 1 || format.blockBytes < 2)
    return makeError(
        "tensor ", printable(name), " cannot be column-major: that takes a ",
        "matrix of floats, and it is ", format.name, " ", formatShape(shape));
  int64_t rows = shape.end()[-2];
  int64_t columns = shape.back();
  if (!isColumnMajor)
    std::swap(rows, columns);
  int size = format.blockBytes;
  auto gather = [=, source = data.data()](int64_t first, int64_t count,
                                          uint8_t *target) -> Status {
    for (int64_t row = first, end = first + count; row < end;) {
      RowRange range{row % rows, std::min(rows - row % rows, end - row)};
      const uint8_t *matrix = source + (row - range.first) * columns * size;
      ColumnMajorMatrix{matrix, rows, columns, size}.copyRows(
          range, target + (row - first) * columns * size);
      row += range.count;
    }
    return {};
  };
  return TensorData(data.size() / (columns * size), columns * size, gather);
}

/// `find` gives the bytes of a weight, from its tensor's name and the weight.
template <typename Find>
static Result<HostWeights> collect(const schema::Executable &executable,
                                   const schema::Layer &layer, Find find) {
  const auto &weights = *programOf(executable, layer).weights();
  HostWeights found;
  for (uint32_t i = 0; i < weights.size(); ++i) {
    Result<TensorData> data =
        find(layer.tensors()->Get(i)->string_view(), *weights[i]);
    MOE_TRY(data);
    found.data.push_back(std::move(*data));
  }
  return found;
}

static Error mismatch(const Model &model, const Error &cause) {
  return makeError(
      model.getPath(), " does not match the artifact: ", cause.message,
      model.isBare() ? "; for a Hugging Face model, give its whole folder"
                     : "; compile this model");
}

/// Nothing for a graph that names no architecture.
static std::optional<CompiledBlock>
findCompiledBlock(const schema::Artifact &artifact, uint32_t index) {
  const schema::Executable &executable = *artifact.executables()->Get(0);
  const auto &layers = *executable.layers();
  auto layer = std::find_if(
      layers.begin(), layers.end(),
      [&](const schema::Layer *entry) { return entry->index() == index; });
  if (!artifact.architecture() || layer == layers.end())
    return std::nullopt;

  BlockSummary::Entries entries;
  if (artifact.settings())
    for (const schema::Setting *setting : *artifact.settings())
      if (setting->layer() == index)
        entries.emplace_back(setting->key()->str(), setting->value());
  CompiledBlock block{artifact.architecture()->str(), index,
                      BlockSummary::fromEntries(entries, index)};
  for (const flatbuffers::String *name : *layer->tensors())
    block.weights.insert(name->str());
  for (const schema::Weight *weight : *programOf(executable, **layer).weights())
    block.isLaterSlice |= weight->slice() && weight->slice()->first() > 0;
  return block;
}

Status runtime::checkSameBlock(const schema::Artifact &artifact, uint32_t layer,
                               const Model &model) {
  std::optional<CompiledBlock> block = findCompiledBlock(artifact, layer);
  Status same = block ? block->checkModel(model) : Status();
  return same ? same : mismatch(model, same.error());
}

Status runtime::checkSameBlock(const schema::Artifact &artifact, uint32_t layer,
                               std::span<const moe_tensor> tensors) {
  std::vector<std::string> names;
  for (const moe_tensor &tensor : tensors)
    if (tensor.name)
      names.emplace_back(tensor.name);
  std::optional<CompiledBlock> block = findCompiledBlock(artifact, layer);
  Status same = block ? block->checkTensorNames(names) : Status();
  return same ? same
              : makeError("the list of tensors does not match the artifact: ",
                          same.error().message);
}

Result<HostWeights>
runtime::findWeights(const schema::Executable &executable,
                     const schema::Layer &layer,
                     const std::shared_ptr<const Model> &model) {
  auto find = [&](std::string_view name,
                  const schema::Weight &weight) -> Result<TensorData> {
    const ModelTensor *tensor = model->findTensor(name);
    if (!tensor)
      return makeError("tensor ", printable(name), " is missing");
    Result<TensorData> data = select(*tensor, weight, /*hasAllExperts=*/true);
    MOE_TRY(data);
    return oriented(*data, /*isColumnMajor=*/false, weight, name);
  };
  auto found = collect(executable, layer, find);
  if (!found)
    return mismatch(*model, found.error());
  found->owner = model;
  return found;
}

static bool isComplete(const moe_tensor &tensor) {
  return tensor.name && tensor.type && tensor.data &&
         (tensor.shape || !tensor.rank);
}

Result<TensorData> runtime::readWeight(const schema::Weight &weight,
                                       const moe_tensor &given) {
  if (!isComplete(given))
    return makeError("the tensor lacks its name, type, shape or data");
  ModelTensor tensor{given.name,
                     {given.shape, given.shape + given.rank},
                     given.type,
                     nullptr,
                     {static_cast<const uint8_t *>(given.data), given.bytes}};
  bool hasAllExperts = !tensor.hasShape(shapeOf(weight));
  uint32_t first =
      weight.slice() && !hasAllExperts ? weight.slice()->first() : 0;
  Result<TensorData> data = select(tensor, weight, hasAllExperts);
  MOE_TRY(data);
  if (given.first_expert != first)
    return makeError("tensor ", printable(given.name), " starts at expert ",
                     given.first_expert, ", not ", first);
  if (given.column_major && hasAllExperts && weight.shape()->size() < 3)
    return makeError("tensor ", printable(given.name),
                     " is column-major, so its slice of "
                     "experts is not contiguous; give only the slice");
  return oriented(*data, given.column_major, weight, given.name);
}

Result<HostWeights> runtime::findWeights(const schema::Executable &executable,
                                         const schema::Layer &layer,
                                         std::span<const moe_tensor> tensors) {
  for (const moe_tensor &tensor : tensors)
    if (!isComplete(tensor))
      return makeError("tensor ", &tensor - tensors.data(),
                       " lacks its name, type, shape or data");
  auto find = [&](std::string_view name,
                  const schema::Weight &weight) -> Result<TensorData> {
    auto given = std::ranges::find(tensors, name, &moe_tensor::name);
    if (given == tensors.end())
      return makeError("tensor ", printable(name), " is missing");
    return readWeight(weight, *given);
  };
  return collect(executable, layer, find);
}
