// The header of a .npy file is a Python dictionary literal with three keys.

#include "NpyHeader.h"

#include <algorithm>
#include <charconv>
#include <optional>

namespace moe {

static constexpr std::string_view magic = "\x93NUMPY";
static constexpr size_t maxRank = 64;

static bool consume(std::string_view &text, std::string_view token) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (!text.starts_with(token))
    return false;
  text.remove_prefix(token.size());
  return true;
}

static std::optional<std::string_view> parseString(std::string_view &text) {
  for (std::string_view quote : {"'", "\""}) {
    if (!consume(text, quote))
      continue;
    size_t end = text.find(quote);
    if (end == std::string_view::npos)
      break;
    std::string_view value = text.substr(0, end);
    text.remove_prefix(end + 1);
    return value;
  }
  return std::nullopt;
}

static std::optional<bool> parseBool(std::string_view &text) {
  if (consume(text, "True"))
    return true;
  if (consume(text, "False"))
    return false;
  return std::nullopt;
}

static std::optional<std::vector<int64_t>> parseShape(std::string_view &text) {
  if (!consume(text, "("))
    return std::nullopt;
  std::vector<int64_t> shape;
  while (!consume(text, ")")) {
    int64_t extent = 0;
    auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), extent);
    if (error != std::errc() || extent < 0 || shape.size() == maxRank)
      return std::nullopt;
    text.remove_prefix(end - text.data());
    shape.push_back(extent);
    if (!consume(text, ",") && !text.starts_with(')'))
      return std::nullopt;
  }
  return shape;
}

static std::optional<NpyHeader> parseDictionary(std::string_view text) {
  std::optional<std::string_view> type;
  std::optional<bool> fortranOrder;
  std::optional<std::vector<int64_t>> shape;
  if (!consume(text, "{"))
    return std::nullopt;
  while (!consume(text, "}")) {
    std::optional<std::string_view> key = parseString(text);
    if (!key || !consume(text, ":"))
      return std::nullopt;
    if (key == "descr")
      type = parseString(text);
    else if (key == "fortran_order")
      fortranOrder = parseBool(text);
    else if (key == "shape")
      shape = parseShape(text);
    consume(text, ",");
  }
  if (!type || !fortranOrder || !shape)
    return std::nullopt;
  return NpyHeader{std::string(*type), *fortranOrder, *shape};
}

Result<NpyHeader> parseNpyHeader(std::string_view file) {
  if (file.starts_with("PK"))
    return makeError("is a zip archive; save one array with numpy.save");
  if (!file.starts_with(magic))
    return makeError("is not a .npy file; write it with numpy.save");
  constexpr size_t lengthOffset = magic.size() + 2;
  if (file.size() < lengthOffset + sizeof(uint32_t))
    return makeError("is truncated inside its header");
  int version = static_cast<uint8_t>(file[magic.size()]);
  if (version < 1 || version > 3)
    return makeError("has .npy version ", version, "; 1 to 3 are supported");

  size_t start = lengthOffset + (version == 1 ? 2 : 4);
  size_t length = 0;
  for (size_t i = start; i-- > lengthOffset;)
    length = length << 8 | static_cast<uint8_t>(file[i]);
  if (length > file.size() - start)
    return makeError("is truncated inside its header");

  std::optional<NpyHeader> header = parseDictionary(file.substr(start, length));
  if (!header)
    return makeError("has a header that describes no plain array of numbers");
  header->dataOffset = start + length;
  return *header;
}

std::string encodeNpyHeader(std::string_view type,
                            std::span<const int64_t> shape) {
  std::string text = "{'descr': '" + std::string(type) +
                     "', 'fortran_order': False, 'shape': (";
  for (int64_t extent : shape)
    text += std::to_string(extent) + ", ";
  text += "), }";
  constexpr size_t prefixSize = magic.size() + 4;
  constexpr size_t alignment = 64;
  text.append(alignment - 1 - (prefixSize + text.size()) % alignment, ' ');
  text += '\n';
  return std::string(magic) + '\1' + '\0' + static_cast<char>(text.size()) +
         static_cast<char>(text.size() >> 8) + text;
}

} // namespace moe
