#ifndef MOE_MODEL_FILETEXT_H
#define MOE_MODEL_FILETEXT_H

#include <string>
#include <string_view>

namespace moe {

/// Text from a file, fit for a message: cut short, and with every byte that is
/// not printable ASCII as `\xNN`.
inline std::string printable(std::string_view text, size_t maxSize = 120) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  for (unsigned char byte : text) {
    if (result.size() >= maxSize)
      return result + "...";
    if (byte >= ' ' && byte <= '~')
      result += static_cast<char>(byte);
    else
      result += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
  }
  return result;
}

} // namespace moe

#endif // MOE_MODEL_FILETEXT_H
