#ifndef MOE_LIB_MODEL_CHECKPOINT_JSON_H
#define MOE_LIB_MODEL_CHECKPOINT_JSON_H

#include "moe/Support/Result.h"

#include <nlohmann/json.hpp>

namespace moe::checkpoint {

using Json = nlohmann::json;

/// Refuses what a failed download leaves in a file's place. Here and below, an
/// error's message continues a sentence that starts with the file's name.
Status checkDownloaded(std::string_view contents);

/// Parses an object as Python writes it. `Infinity` and `NaN` become strings.
Result<Json> parseJsonObject(std::string_view text);

/// Null if `value` is not an object with that key.
const Json *findMember(const Json &value, const std::string &key);
/// Nothing for any value but a whole number below 2^63 that is not negative.
std::optional<int64_t> asCount(const Json &value);
/// The start of a value's text, for a message.
std::string quote(const Json &value);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_JSON_H
