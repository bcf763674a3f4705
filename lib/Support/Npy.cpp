#include "moe/Support/Npy.h"

#include "NpyHeader.h"
#include "moe/Support/Checked.h"
#include "moe/Support/MappedFile.h"
#include "moe/Support/Shape.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>

namespace moe {

static_assert(std::endian::native == std::endian::little);

namespace {
struct Half {
  uint16_t bits;
};

template <typename T>
struct ElementReader {
  std::string_view type;
  int size;
  T (*read)(const uint8_t *bytes, bool bigEndian);
};
} // namespace

static double widen(Half half) {
  int exponent = half.bits >> 10 & 31;
  int fraction = half.bits & 1023;
  double magnitude = exponent ? std::ldexp(1024 + fraction, exponent - 25)
                              : std::ldexp(fraction, -24);
  if (exponent == 31)
    magnitude = fraction ? NAN : INFINITY;
  return half.bits >> 15 ? -magnitude : magnitude;
}

template <typename T, typename Stored>
static T readElement(const uint8_t *bytes, bool bigEndian) {
  Stored stored;
  auto *destination = reinterpret_cast<uint8_t *>(&stored);
  if (bigEndian)
    std::reverse_copy(bytes, bytes + sizeof(Stored), destination);
  else
    std::memcpy(destination, bytes, sizeof(Stored));

  if constexpr (std::is_same_v<Stored, Half>) {
    return static_cast<T>(widen(stored));
  } else {
    if constexpr (std::is_integral_v<T>)
      if (!std::in_range<T>(stored))
        return stored > 0 ? INT32_MAX : INT32_MIN;
    return static_cast<T>(stored);
  }
}

template <typename T>
static std::vector<ElementReader<T>> elementReaders() {
  if constexpr (std::is_integral_v<T>)
    return {{"i1", 1, readElement<T, int8_t>},
            {"u1", 1, readElement<T, uint8_t>},
            {"i2", 2, readElement<T, int16_t>},
            {"u2", 2, readElement<T, uint16_t>},
            {"i4", 4, readElement<T, int32_t>},
            {"u4", 4, readElement<T, uint32_t>},
            {"i8", 8, readElement<T, int64_t>},
            {"u8", 8, readElement<T, uint64_t>}};
  else
    return {{"f2", 2, readElement<T, Half>},
            {"f4", 4, readElement<T, float>},
            {"f8", 8, readElement<T, double>}};
}

template <typename T>
static Result<ElementReader<T>> findReader(std::string_view type) {
  if (type.find_first_of("<>|=") == 0)
    for (const ElementReader<T> &reader : elementReaders<T>())
      if (type.substr(1) == reader.type)
        return reader;
  return makeError("holds elements of type '", type, "'; expected ",
                   std::is_integral_v<T> ? "integers"
                                         : "float16, float32 or float64");
}

/// Where a column-major array keeps the element of row-major index `index`.
static int64_t columnMajorIndex(std::span<const int64_t> shape, int64_t index) {
  int64_t result = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis])
    result = result * shape[axis] + index % shape[axis];
  return result;
}

using Shape = std::vector<int64_t>;

/// The products of `stored`'s leading extents must be known not to overflow.
static Result<Shape> conform(const Shape &stored,
                             std::span<const int64_t> expected,
                             int64_t maxTokens) {
  Shape shape = stored;
  bool hasTokens = !expected.empty() && expected.front() < 0;
  if (shape.size() == expected.size() + 1 && (hasTokens || shape[0] == 1)) {
    if (hasTokens)
      shape[1] *= shape[0];
    shape.erase(shape.begin());
  } else if (shape.size() + 1 == expected.size()) {
    shape.insert(shape.begin(), 1);
  }
  auto fits = [](int64_t actual, int64_t wanted) {
    return wanted < 0 || actual == wanted;
  };
  if (!std::ranges::equal(shape, expected, fits))
    return makeError("has shape ", formatShape(stored), "; expected ",
                     formatShape(expected));
  if (hasTokens && shape[0] > maxTokens)
    return makeError("has too many tokens: ", shape[0], ", and the limit is ",
                     maxTokens, "; compile with a larger --max-tokens");
  return shape;
}

/// `reshape` gives the result's shape for the file's, or refuses it.
template <typename T, typename Reshape>
static Result<NpyArray<T>> decodeNpy(const MappedFile &file, Reshape reshape) {
  Result<NpyHeader> header = parseNpyHeader(file.text());
  MOE_TRY(header);
  Result<ElementReader<T>> reader = findReader<T>(header->type);
  MOE_TRY(reader);

  std::span<const uint8_t> data = file.bytes().subspan(header->dataOffset);
  std::optional<int64_t> size =
      (Checked::product(header->shape) * reader->size).get();
  if (!size || *size > std::ssize(data))
    return makeError("is truncated: its ", data.size(),
                     " bytes of data cannot hold the shape ",
                     formatShape(header->shape));
  Result<Shape> shape = reshape(header->shape);
  MOE_TRY(shape);

  int64_t count = *size / reader->size;
  NpyArray<T> array{*shape, std::vector<T>(count)};
  bool bigEndian = header->type.starts_with('>');
  bool fortranOrder = header->fortranOrder;
  const ElementReader<T> &element = *reader;
  for (int64_t i = 0; i < count; ++i) {
    int64_t source = fortranOrder ? columnMajorIndex(header->shape, i) : i;
    array.values[i] = element.read(&data[source * element.size], bigEndian);
  }
  return array;
}

template <typename T, typename Reshape>
static Result<NpyArray<T>> readFile(const std::string &path, Reshape reshape) {
  Result<MappedFile> file = MappedFile::open(path);
  MOE_TRY(file);
  Result<NpyArray<T>> array = decodeNpy<T>(*file, reshape);
  if (!array)
    return makeError("'", path, "' ", array.error().message);
  return array;
}

template <typename T>
Result<NpyArray<T>> readNpy(const std::string &path) {
  return readFile<T>(path, std::identity());
}

template <typename T>
Result<NpyArray<T>> readNpy(const std::string &path,
                            std::span<const int64_t> expected,
                            int64_t maxTokens) {
  return readFile<T>(path, [&](const Shape &stored) {
    return conform(stored, expected, maxTokens);
  });
}

template Result<NpyArray<float>> readNpy(const std::string &);
template Result<NpyArray<double>> readNpy(const std::string &);
template Result<NpyArray<int32_t>> readNpy(const std::string &);
template Result<NpyArray<float>> readNpy(const std::string &,
                                         std::span<const int64_t>, int64_t);
template Result<NpyArray<double>> readNpy(const std::string &,
                                          std::span<const int64_t>, int64_t);
template Result<NpyArray<int32_t>> readNpy(const std::string &,
                                           std::span<const int64_t>, int64_t);

static std::string encode(std::string_view type, std::span<const int64_t> shape,
                          std::span<const std::byte> data) {
  std::string file = encodeNpyHeader(type, shape);
  file.append(reinterpret_cast<const char *>(data.data()), data.size());
  return file;
}

std::string encodeNpy(std::span<const int64_t> shape,
                      std::span<const float> values) {
  return encode("<f4", shape, std::as_bytes(values));
}

std::string encodeNpy(std::span<const int64_t> shape,
                      std::span<const double> values) {
  return encode("<f8", shape, std::as_bytes(values));
}

std::string encodeNpy(std::span<const int64_t> shape,
                      std::span<const int32_t> values) {
  return encode("<i4", shape, std::as_bytes(values));
}

} // namespace moe
