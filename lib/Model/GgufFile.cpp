#include "GgufFile.h"

#include "GgmlTypes.h"
#include "moe/Format/Format.h"
#include "moe/Model/FileText.h"
#include "moe/Support/Checked.h"
#include "moe/Support/Shape.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace moe {

using Bytes = std::span<const uint8_t>;

static constexpr uint32_t stringType = 8;
static constexpr uint32_t arrayType = 9;
static constexpr uint32_t maxRank = 4;
static constexpr uint64_t maxNameSize = 65535;

namespace {
struct NumberType {
  size_t size;
  Model::Metadata (*decode)(const uint8_t *);
};

/// Reads past the end give zeros and set `truncated`, so a record is checked
/// once, after its last field.
struct Cursor {
  Bytes rest;
  bool truncated = false;

  Bytes take(uint64_t count, size_t elementSize = 1) {
    truncated |= count > rest.size() / elementSize;
    if (truncated)
      return {};
    Bytes taken = rest.first(count * elementSize);
    rest = rest.subspan(taken.size());
    return taken;
  }

  template <typename T>
  T read() {
    T value = 0;
    if (Bytes bytes = take(sizeof(T)); !truncated)
      std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

  Bytes readString() { return take(read<uint64_t>()); }
};

struct TensorRecord {
  std::string_view name;
  std::vector<int64_t> shape;
  uint32_t type;
  int64_t offset;
};
} // namespace

static std::string_view asText(Bytes bytes) {
  return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

template <typename T>
static Model::Metadata decodeNumber(const uint8_t *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  if constexpr (std::is_floating_point_v<T>)
    return static_cast<double>(value);
  else if (std::in_range<int64_t>(value))
    return static_cast<int64_t>(value);
  return {};
}

template <typename T>
static constexpr NumberType numberType = {sizeof(T), decodeNumber<T>};

static const NumberType *findNumberType(uint32_t type) {
  static constexpr NumberType notANumber = {};
  static constexpr NumberType types[] = {
      numberType<uint8_t>, numberType<int8_t>,   numberType<uint16_t>,
      numberType<int16_t>, numberType<uint32_t>, numberType<int32_t>,
      numberType<float>,   numberType<uint8_t>,  notANumber,
      notANumber,          numberType<uint64_t>, numberType<int64_t>,
      numberType<double>};
  return type < std::size(types) && types[type].size ? &types[type] : nullptr;
}

static Error truncatedHeader() {
  return makeError("is truncated: it ends inside its header");
}

static Status checkSignature(Cursor &cursor) {
  if (cursor.rest.empty())
    return makeError("is empty");
  if (asText(cursor.rest).starts_with("version https://git-lfs"))
    return makeError("is a Git LFS pointer, not the model; run 'git lfs pull'");
  if (asText(cursor.take(4)) != "GGUF")
    return makeError("is not a GGUF file");
  auto version = cursor.read<uint32_t>();
  if (cursor.truncated)
    return truncatedHeader();
  if (version != 0 && version % 0x10000 == 0)
    return makeError("is big-endian; convert it with gguf-convert-endian");
  if (version != 2 && version != 3)
    return makeError("has GGUF version ", version, "; 2 and 3 are supported");
  return {};
}

static Result<std::string_view> readName(Cursor &cursor) {
  std::string_view name = asText(cursor.readString());
  if (cursor.truncated)
    return truncatedHeader();
  if (name.empty() || name.size() > maxNameSize)
    return makeError("is corrupt: it has a name of ", name.size(), " bytes");
  return name;
}

static Status readMetadata(Cursor &cursor, GgufFile &file) {
  Result<std::string_view> key = readName(cursor);
  MOE_TRY(key);
  GgufFile::Value value{cursor.read<uint32_t>()};
  uint64_t count = 1;
  if (value.type == arrayType) {
    value = {cursor.read<uint32_t>(), /*isArray=*/true};
    count = cursor.read<uint64_t>();
  }
  if (const NumberType *number = findNumberType(value.type)) {
    value.bytes = cursor.take(count, number->size);
  } else if (value.type == stringType) {
    cursor.truncated |= count > cursor.rest.size() / sizeof(uint64_t);
    for (uint64_t i = 0; i < count && !cursor.truncated; ++i)
      value.bytes = cursor.readString();
  } else {
    return makeError("is corrupt: key '", printable(*key), "' has value type ",
                     value.type);
  }
  if (cursor.truncated)
    return truncatedHeader();
  if (!file.metadata.emplace(*key, value).second)
    return makeError("repeats the metadata key '", printable(*key), "'");
  return {};
}

static Result<TensorRecord> readTensorRecord(Cursor &cursor) {
  Result<std::string_view> name = readName(cursor);
  MOE_TRY(name);
  auto rank = cursor.read<uint32_t>();
  if (rank > maxRank)
    return makeError("is corrupt: tensor '", printable(*name), "' has ", rank,
                     " dimensions");
  std::vector<int64_t> shape(rank);
  for (uint32_t axis = rank; axis-- > 0;)
    shape[axis] = cursor.read<int64_t>();
  TensorRecord record{*name, shape, cursor.read<uint32_t>(),
                      cursor.read<int64_t>()};
  if (cursor.truncated)
    return truncatedHeader();
  bool negative = std::ranges::any_of(shape, [](int64_t n) { return n < 0; });
  if (negative || record.offset < 0 || !Checked::product(shape).get())
    return makeError("is corrupt: the shape or offset of tensor '",
                     printable(*name), "' does not fit 63 bits");
  return record;
}

static Result<int64_t> getAlignment(const GgufFile &file) {
  Model::Metadata value =
      file.findMetadata("general.alignment", 0).value_or(int64_t{32});
  const int64_t *alignment = std::get_if<int64_t>(&value);
  if (!alignment || *alignment < 1 ||
      !std::has_single_bit<uint64_t>(*alignment))
    return makeError("is corrupt: general.alignment is not a power of two");
  return *alignment;
}

static Result<ModelTensor> locateTensor(const TensorRecord &record, Bytes file,
                                        Checked dataStart, int64_t alignment) {
  GgmlType type = describeGgmlType(record.type);
  if (!record.shape.empty() ? record.shape.back() % type.blockSize != 0
                            : type.blockSize != 1)
    return makeError("is corrupt: the rows of tensor '", printable(record.name),
                     "' ", formatShape(record.shape), " do not fill ",
                     type.name, " blocks of ", type.blockSize);
  if (record.offset % alignment != 0)
    return makeError("is corrupt: tensor '", printable(record.name),
                     "' is not aligned to ", alignment, " bytes");

  int64_t elements = Checked::product(record.shape).get().value_or(0);
  Checked size = Checked(elements / type.blockSize) * type.blockBytes;
  std::optional<int64_t> start = (dataStart + record.offset).get();
  std::optional<int64_t> end = (dataStart + record.offset + size).get();
  if (!start || !end)
    return makeError("is corrupt: tensor '", printable(record.name),
                     "' ends beyond 2^63 bytes");
  if (*end > std::ssize(file))
    return makeError("is truncated: tensor '", printable(record.name),
                     "' ends at byte ", *end, ", but the file has ",
                     file.size(), "; download it again");
  return ModelTensor{std::string(record.name), record.shape, type.name,
                     findFormatByGgmlType(record.type),
                     TensorData(file.data() + *start, *end - *start)};
}

/// Forks have given the rotated types other numbers, so one may be the other.
static Status checkRotatedSizes(std::vector<TensorRecord> records,
                                int64_t dataBytes, int64_t alignment) {
  std::ranges::sort(records, {}, &TensorRecord::offset);
  for (size_t i = 0; i < records.size(); ++i) {
    const Format *format = findFormatByGgmlType(records[i].type);
    if (!format || !format->isRotated)
      continue;
    int64_t end = i + 1 < records.size() ? records[i + 1].offset
                                         : std::max<int64_t>(dataBytes, 0);
    int64_t room = end - records[i].offset;
    int64_t blocks = Checked::product(records[i].shape).get().value_or(0) /
                     format->blockSize;
    if (int64_t size = blocks * format->blockBytes;
        room < size || room - size >= alignment)
      return makeError(
          "has ", room, " bytes for tensor '", printable(records[i].name),
          "', which is not the size of ", format->name,
          ": it is truncated, or its producer means another type by number ",
          format->ggmlType, "; download or quantise it again");
  }
  return {};
}

static Status checkDisjoint(std::vector<ModelTensor> &tensors) {
  std::ranges::sort(tensors, {}, [](const ModelTensor &tensor) {
    return std::pair(tensor.data.data(), tensor.data.size());
  });
  for (size_t i = 1; i < tensors.size(); ++i)
    if (tensors[i - 1].data.data() + tensors[i - 1].data.size() >
        tensors[i].data.data())
      return makeError("is corrupt: tensors '", printable(tensors[i - 1].name),
                       "' and '", printable(tensors[i].name), "' overlap");
  return {};
}

Result<GgufFile> GgufFile::parse(Bytes bytes) {
  Cursor cursor{bytes};
  MOE_TRY(checkSignature(cursor));
  auto tensorCount = cursor.read<uint64_t>();
  auto keyCount = cursor.read<uint64_t>();
  if (cursor.truncated)
    return truncatedHeader();
  constexpr size_t minTensorBytes = 25;
  constexpr size_t minKeyBytes = 14;
  if (tensorCount > cursor.rest.size() / minTensorBytes ||
      keyCount > cursor.rest.size() / minKeyBytes)
    return makeError("is truncated or corrupt: its ", bytes.size(),
                     " bytes cannot hold the ", tensorCount, " tensors and ",
                     keyCount, " metadata keys that it claims");

  GgufFile file;
  for (uint64_t i = 0; i < keyCount; ++i)
    MOE_TRY(readMetadata(cursor, file));
  std::vector<TensorRecord> records;
  for (uint64_t i = 0; i < tensorCount; ++i) {
    Result<TensorRecord> record = readTensorRecord(cursor);
    MOE_TRY(record);
    records.push_back(std::move(*record));
  }

  Result<int64_t> alignment = getAlignment(file);
  MOE_TRY(alignment);
  Checked dataStart =
      Checked(std::ssize(bytes) - std::ssize(cursor.rest)).alignUp(*alignment);
  MOE_TRY(checkRotatedSizes(
      records, std::ssize(bytes) - dataStart.get().value_or(0), *alignment));
  for (const TensorRecord &record : records) {
    Result<ModelTensor> tensor =
        locateTensor(record, bytes, dataStart, *alignment);
    MOE_TRY(tensor);
    file.tensors.push_back(std::move(*tensor));
  }
  MOE_TRY(checkDisjoint(file.tensors));
  return file;
}

std::optional<Model::Metadata> GgufFile::findMetadata(std::string_view key,
                                                      int64_t index) const {
  auto found = metadata.find(key);
  if (found == metadata.end())
    return std::nullopt;
  const Value &value = found->second;
  if (value.type == stringType && !value.isArray)
    return std::string(asText(value.bytes));
  const NumberType *number = findNumberType(value.type);
  size_t element = value.isArray ? index : 0;
  if (!number || element >= value.bytes.size() / number->size)
    return Model::Metadata();
  return number->decode(&value.bytes[element * number->size]);
}

} // namespace moe
