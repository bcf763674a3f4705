#include "moe/Support/ByteSize.h"

#include "moe/Support/Checked.h"

#include <algorithm>
#include <cctype>

namespace moe {

static std::optional<int64_t> findUnit(std::string name) {
  std::ranges::transform(name, name.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  if (name.empty() || name == "b")
    return 1;
  int64_t binary = 1, decimal = 1;
  for (std::string prefix : {"k", "m", "g", "t"}) {
    binary *= 1024;
    decimal *= 1000;
    if (name == prefix || name == prefix + "i" || name == prefix + "ib")
      return binary;
    if (name == prefix + "b")
      return decimal;
  }
  return std::nullopt;
}

static std::string_view takeDigits(std::string_view &text) {
  std::string_view digits =
      text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

Result<int64_t> parseByteSize(std::string_view text) {
  std::string_view rest = text, whole = takeDigits(rest), fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = takeDigits(rest);
  }
  if (rest.starts_with(' '))
    rest.remove_prefix(1);
  std::optional<int64_t> unit = findUnit(std::string(rest));
  // 4.096 with no unit is more likely grouped digits than a part of a byte.
  if (whole.empty() || !unit || (*unit == 1 && !fraction.empty()))
    return makeError("'", text, "' is not a size, such as 4096, 64M or 1.5G");

  Checked units = 0;
  for (char digit : whole)
    units = units * 10 + (digit - '0');
  int64_t part = 0;
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit)
    part = (part + (*digit - '0') * *unit) / 10;
  if (std::optional<int64_t> bytes = (units * *unit + part).get())
    return *bytes;
  return makeError("'", text, "' is more than ", INT64_MAX, " bytes");
}

} // namespace moe
