#include "moe/Model/Json.h"

#include "moe/Model/FileText.h"

#include <cmath>

namespace moe {

// These bound the parser's memory, and are far above what any model needs.
static constexpr size_t maxValues = 4'000'000;
static constexpr size_t maxDepth = 64;

Status checkDownloaded(std::string_view contents) {
  if (contents.empty())
    return makeError("is empty");
  if (contents.starts_with("version https://git-lfs"))
    return makeError("is a Git LFS pointer, not the file; run 'git lfs pull'");
  if (contents.starts_with("<!DOCTYPE") || contents.starts_with("<!doctype"))
    return makeError("is a web page, not the file; download the raw file");
  return {};
}

namespace {
/// Builds the value as the library parses it, and stops at a limit. The
/// library's own callback would take quadratic time for a list of tensors.
struct BoundedReader final : Json::json_sax_t {
  Result<Json> result;

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string &) override {
    return add(value);
  }
  bool string(std::string &value) override { return add(std::move(value)); }
  bool binary(Json::binary_t &value) override { return add(std::move(value)); }
  bool start_object(size_t) override { return add(Json::object()); }
  bool start_array(size_t) override { return add(Json::array()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    open.pop_back();
    return true;
  }
  bool key(std::string &name) override {
    member = &(*open.back())[std::move(name)];
    return true;
  }

  bool parse_error(size_t position, const std::string &,
                   const Json::exception &exception) override {
    // Drops the library's own tag, and the text that it last read.
    std::string_view message = exception.what();
    message.remove_prefix(message.find("] ") + 2);
    result = makeError(
        "has invalid JSON: ",
        printable(message.substr(0, message.find("; last read")), 200),
        position <= 2 ? "; it must be saved as UTF-8, not as UTF-16" : "");
    return false;
  }

private:
  bool add(Json value) {
    Json &place = open.empty()              ? *result
                  : open.back()->is_array() ? open.back()->emplace_back()
                                            : *member;
    place = std::move(value);
    if (place.is_structured())
      open.push_back(&place);
    if (open.size() > maxDepth)
      result = makeError("has JSON nested more than ", maxDepth, " deep");
    else if (++values > maxValues)
      result = makeError("has more than ", maxValues, " JSON values");
    return bool(result);
  }

  std::vector<Json *> open;
  Json *member = nullptr;
  size_t values = 0;
};
} // namespace

Result<Json> parseJson(std::string_view text) {
  MOE_TRY(checkDownloaded(text));
  if (text.size() > maxJsonBytes)
    return makeError("has ", text.size(), " bytes of JSON; the limit is ",
                     maxJsonBytes);
  BoundedReader reader;
  Json::sax_parse(text, &reader);
  return std::move(reader.result);
}

Result<Json> parseJsonObject(std::string_view text) {
  Result<Json> value = parseJson(text);
  if (value && !value->is_object())
    return makeError("holds a JSON ", value->type_name(), ", not an object");
  return value;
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
  return printable(value.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true,
                              Json::error_handler_t::replace),
                   /*maxSize=*/60);
}

} // namespace moe
