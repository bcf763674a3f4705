#ifndef MOE_MODEL_JSON_H
#define MOE_MODEL_JSON_H

#include "moe/Support/Result.h"

#include <nlohmann/json.hpp>

namespace moe {

using Json = nlohmann::json;

constexpr size_t maxJsonBytes = 100'000'000;

/// Refuses what a failed download leaves in a file's place. Here and below, an
/// error's message continues a sentence that starts with the file's name.
Status checkDownloaded(std::string_view contents);

/// Refuses a text past the limits on its size, its values and their nesting.
Result<Json> parseJson(std::string_view text);
Result<Json> parseJsonObject(std::string_view text);

/// Null if `value` is not an object with that key.
const Json *findMember(const Json &value, const std::string &key);
/// Nothing for any value but a whole number below 2^63 that is not negative.
std::optional<int64_t> asCount(const Json &value);
/// The start of a value's text, for a message.
std::string quote(const Json &value);

} // namespace moe

#endif // MOE_MODEL_JSON_H
