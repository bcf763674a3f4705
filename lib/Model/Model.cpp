#include "moe/Model/Model.h"

#include "Checkpoint/BareModel.h"
#include "Checkpoint/FolderModel.h"
#include "GgufModel.h"
#include "moe/Format/Format.h"
#include "moe/Model/FileText.h"
#include "moe/Support/Shape.h"

#include <algorithm>
#include <filesystem>

namespace moe {

static std::span<const int64_t>
dropLeadingOnes(std::span<const int64_t> shape) {
  while (!shape.empty() && shape.front() == 1)
    shape = shape.subspan(1);
  return shape;
}

bool ModelTensor::hasType(std::string_view type) const {
  return type == typeName || (format && type == format->name);
}

bool ModelTensor::hasShape(std::span<const int64_t> expected) const {
  return std::ranges::equal(dropLeadingOnes(shape), dropLeadingOnes(expected));
}

Result<std::unique_ptr<Model>> Model::open(const std::string &path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    return checkpoint::openFolder(path);
  if (path.ends_with(".safetensors"))
    return checkpoint::openBareFile(path);
  if (path.ends_with(".json"))
    return makeError("'", path, "' names one file of a Hugging Face model; ",
                     "give the folder that holds it");
  return openGgufModel(path);
}

Result<std::span<const uint8_t>> Model::mapFile(const std::string &path) {
  Result<MappedFile> file = MappedFile::open(path);
  MOE_TRY(file);
  return files.emplace_back(*file).bytes();
}

const ModelTensor *Model::findTensor(std::string_view name) const {
  auto found = tensors.find(name);
  return found == tensors.end() ? nullptr : &found->second;
}

std::vector<std::string> Model::listTensors(std::string_view prefix) const {
  return listNames(tensors, prefix);
}

void Model::releasePages() const {
  for (const MappedFile &file : files)
    file.releasePages();
}

static std::string listFormats() {
  std::string names;
  for (const Format &format : allFormats())
    if (format.ggmlType != noGgmlType)
      names.append(names.empty() ? "" : ", ").append(format.name);
  return names;
}

Result<const ModelTensor *>
Model::getTensor(std::string_view name, std::span<const int64_t> shape) const {
  const ModelTensor *tensor = findTensor(name);
  if (!tensor)
    return makeError("'", path, "' has no tensor '", name, "'");
  if (!tensor->hasShape(shape))
    return makeError("tensor '", name, "' in '", path, "' has shape ",
                     formatShape(tensor->shape), "; expected ",
                     formatShape(shape));
  if (!tensor->format)
    return makeError("tensor '", name, "' in '", path,
                     "' has the unsupported type ", tensor->typeName,
                     "; supported types are ", listFormats());
  if (!shape.empty() && shape.back() % tensor->format->blockSize != 0)
    return makeError("tensor '", name, "' in '", path, "' has rows of ",
                     shape.back(), "; ", tensor->typeName,
                     " needs a multiple of ", tensor->format->blockSize);
  return tensor;
}

template <typename T>
static Result<T> getMetadata(const Model &model, std::string_view key,
                             int64_t layer, const std::optional<T> &fallback,
                             std::string_view expected) {
  std::optional<Model::Metadata> value = model.findMetadata(key, layer);
  if (!value && fallback)
    return *fallback;
  if (!value)
    return makeError("'", model.getPath(), "' has no metadata key '",
                     printable(key), "'");
  if (const T *exact = std::get_if<T>(&*value))
    return *exact;
  if constexpr (std::is_floating_point_v<T>)
    if (const int64_t *integer = std::get_if<int64_t>(&*value))
      return static_cast<T>(*integer);
  return makeError("metadata key '", printable(key), "' in '", model.getPath(),
                   "' is not ", expected);
}

Result<std::string> Model::getString(std::string_view key) const {
  return getMetadata<std::string>(*this, key, 0, std::nullopt, "a string");
}

Result<int64_t> Model::getInteger(std::string_view key, int64_t layer,
                                  std::optional<int64_t> fallback) const {
  return getMetadata(*this, key, layer, fallback,
                     "an integer, or one for each layer");
}

Result<double> Model::getFloat(std::string_view key, int64_t layer,
                               std::optional<double> fallback) const {
  return getMetadata(*this, key, layer, fallback,
                     "a number, or one for each layer");
}

} // namespace moe
