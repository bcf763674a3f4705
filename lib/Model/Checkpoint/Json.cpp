#include "Json.h"

#include <cmath>

namespace moe::checkpoint {

// These bound the parser's memory, and are far above what any model needs.
static constexpr size_t maxBytes = 100'000'000;
static constexpr int64_t maxValues = 4'000'000;
static constexpr int64_t maxDepth = 64;

Status checkDownloaded(std::string_view contents) {
  if (contents.empty())
    return makeError("is empty");
  if (contents.starts_with("version https://git-lfs"))
    return makeError("is a Git LFS pointer, not the file; run 'git lfs pull'");
  if (contents.starts_with("<!DOCTYPE") || contents.starts_with("<!doctype"))
    return makeError("is a web page, not the file; download the raw file");
  return {};
}

/// The length of the JSON string with which `text` starts.
static size_t measureString(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"')
    end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

static size_t measureNonFinite(std::string_view text) {
  if (text[0] == 'N' || text[0] == 'I' || text[0] == '-')
    for (std::string_view word : {"NaN", "Infinity", "-Infinity"})
      if (text.starts_with(word))
        return word.size();
  return 0;
}

/// Quotes Python's words for numbers that are not finite, and checks the
/// limits.
static Result<std::string> makeStrict(std::string_view text) {
  std::string strict;
  int64_t depth = 0;
  int64_t values = 0;
  for (size_t size = 0; !text.empty(); text.remove_prefix(size)) {
    if ((size = measureNonFinite(text))) {
      strict.append("\"").append(text, 0, size).append("\"");
      continue;
    }
    char first = text[0];
    size = first == '"' ? measureString(text) : 1;
    strict.append(text, 0, size);
    bool opens = first == '[' || first == '{';
    depth += opens - (first == ']' || first == '}');
    values += opens || first == ',';
    if (depth > maxDepth)
      return makeError("has JSON nested more than ", maxDepth, " deep");
    if (values > maxValues)
      return makeError("has more than ", maxValues, " JSON values");
  }
  return strict;
}

/// Drops the library's own tag, and the text that it last read.
static std::string_view explain(const Json::exception &exception) {
  std::string_view message = exception.what();
  message.remove_prefix(message.find("] ") + 2);
  return message.substr(0, std::min<size_t>(message.find("; last read"), 200));
}

Result<Json> parseJsonObject(std::string_view text) {
  MOE_TRY(checkDownloaded(text));
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string_view::npos)
    return makeError("is in UTF-16; save it as UTF-8");
  if (text.size() > maxBytes)
    return makeError("has ", text.size(), " bytes of JSON; the limit is ",
                     maxBytes);
  Result<std::string> strict = makeStrict(text);
  MOE_TRY(strict);
  try {
    Json value = Json::parse(*strict);
    if (!value.is_object())
      return makeError("holds a JSON ", value.type_name(), ", not an object");
    return {std::move(value)};
  } catch (const Json::exception &exception) {
    return makeError("has invalid JSON: ", explain(exception));
  }
}

const Json *findMember(const Json &value, const std::string &key) {
  auto found = value.find(key);
  return found == value.end() ? nullptr : &*found;
}

std::optional<int64_t> asCount(const Json &value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX)
    return value.get<int64_t>();
  double real = value.is_number_float() ? value.get<double>() : -1;
  if (real >= 0 && real <= 0x1p53 && real == std::floor(real))
    return static_cast<int64_t>(real);
  return std::nullopt;
}

std::string quote(const Json &value) {
  constexpr size_t maxSize = 60;
  std::string text = value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true,
                                Json::error_handler_t::replace);
  return text.size() > maxSize ? text.substr(0, maxSize) + "..." : text;
}

} // namespace moe::checkpoint
