// A safetensors file is a 64-bit length, a JSON header, then the tensors'
// bytes.

#include "Safetensors.h"

#include "moe/Model/FileText.h"
#include "moe/Model/Json.h"
#include "moe/Support/Checked.h"
#include "moe/Support/Shape.h"

#include <algorithm>
#include <climits>
#include <cstring>

namespace moe::checkpoint {

using Bytes = std::span<const uint8_t>;

/// Zero for a type that is packed or unknown. Other parts of a model may use
/// it.
static int getElementBytes(std::string_view type) {
  static constexpr std::pair<std::string_view, int> sizes[] = {
      {"BF16", 2},    {"F16", 2},     {"F32", 4},     {"F64", 8},
      {"F8_E4M3", 1}, {"F8_E5M2", 1}, {"F8_E8M0", 1}, {"BOOL", 1},
      {"U8", 1},      {"I8", 1},      {"U16", 2},     {"I16", 2},
      {"U32", 4},     {"I32", 4},     {"U64", 8},     {"I64", 8}};
  for (auto [name, size] : sizes)
    if (name == type)
      return size;
  return 0;
}

static std::optional<std::vector<int64_t>> asCounts(const Json *array) {
  constexpr size_t maxRank = 32;
  if (!array || !array->is_array() || array->size() > maxRank)
    return std::nullopt;
  std::vector<int64_t> counts;
  for (const Json &element : *array) {
    std::optional<int64_t> count = asCount(element);
    if (!count)
      return std::nullopt;
    counts.push_back(*count);
  }
  return counts;
}

static Result<StoredTensor> locateTensor(const std::string &name,
                                         const Json &entry, Bytes data) {
  const Json *type = findMember(entry, "dtype");
  auto shape = asCounts(findMember(entry, "shape"));
  auto offsets = asCounts(findMember(entry, "data_offsets"));
  if (!type || !type->is_string() || !shape || !offsets ||
      offsets->size() != 2 || offsets->front() > offsets->back())
    return makeError("is corrupt: tensor '", printable(name),
                     "' lacks a valid dtype, shape or data_offsets");
  int64_t size = offsets->back() - offsets->front();
  StoredTensor tensor{type->get<std::string>(), std::move(*shape)};
  int elementBytes = getElementBytes(tensor.type);
  if (elementBytes &&
      (Checked::product(tensor.shape) * elementBytes).get() != size)
    return makeError("is corrupt: tensor '", printable(name), "' is ",
                     tensor.type, " ", formatShape(tensor.shape), ", but has ",
                     size, " bytes");
  if (offsets->back() > std::ssize(data))
    return makeError("is truncated: tensor '", printable(name),
                     "' ends at byte ", offsets->back(),
                     " of the data, which has ", data.size(),
                     "; download it again");
  tensor.bytes = data.subspan(offsets->front(), size);
  return tensor;
}

/// The format allows no gap, so this also finds a name that the header repeats.
static Status checkFilled(const StoredTensors &tensors, Bytes data) {
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranges;
  for (const auto &[name, tensor] : tensors)
    ranges.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size(),
                        name);
  std::ranges::sort(ranges);
  size_t end = 0;
  for (auto [start, size, name] : ranges) {
    if (start != end)
      return makeError("is corrupt: tensor '", printable(name), "' ",
                       start < end ? "overlaps another" : "follows a gap");
    end += size;
  }
  if (end != data.size())
    return makeError("is corrupt: ", data.size() - end,
                     " bytes follow its last tensor; download it again");
  return {};
}

Result<StoredTensors> parseSafetensors(Bytes file) {
  std::string_view text(reinterpret_cast<const char *>(file.data()),
                        file.size());
  MOE_TRY(checkDownloaded(text));
  uint64_t headerBytes = 0;
  constexpr size_t headerStart = sizeof headerBytes;
  if (text.size() <= headerStart || text[headerStart] != '{')
    return makeError("is not a safetensors file");
  std::memcpy(&headerBytes, file.data(), sizeof headerBytes);
  if (headerBytes > file.size() - headerStart)
    return makeError("is truncated or corrupt: its ", file.size(),
                     " bytes cannot hold the header of ", headerBytes,
                     " that it claims");
  Result<Json> header = parseJsonObject(text.substr(headerStart, headerBytes));
  MOE_TRY(header);

  Bytes data = file.subspan(headerStart + headerBytes);
  StoredTensors tensors;
  for (const auto &[name, entry] : header->get_ref<const Json::object_t &>()) {
    if (name == "__metadata__")
      continue;
    Result<StoredTensor> tensor = locateTensor(name, entry, data);
    MOE_TRY(tensor);
    tensors.emplace_hint(tensors.end(), name, std::move(*tensor));
  }
  MOE_TRY(checkFilled(tensors, data));
  return tensors;
}

static bool isFileName(std::string_view name) {
  return !name.empty() && name.size() <= NAME_MAX &&
         std::ranges::none_of(name, [](unsigned char byte) {
           return byte == '/' || byte < ' ' || byte == 0x7f;
         });
}

Result<ShardIndex> parseShardIndex(std::string_view text) {
  Result<Json> root = parseJsonObject(text);
  MOE_TRY(root);
  const Json *map = findMember(*root, "weight_map");
  if (!map || !map->is_object() || map->empty())
    return makeError("has no weight_map that lists the tensors");
  ShardIndex index;
  for (const auto &[name, file] : map->get_ref<const Json::object_t &>()) {
    std::string shard = file.is_string() ? file.get<std::string>() : "";
    if (!isFileName(shard))
      return makeError("puts tensor '", printable(name), "' in ", quote(file),
                       ", which is not the name of a file beside it");
    index.emplace_hint(index.end(), name, std::move(shard));
  }
  return index;
}

} // namespace moe::checkpoint
