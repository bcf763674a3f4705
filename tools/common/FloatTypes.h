// Converts between f32 and the float types of ports: "f32", "f16" and "bf16".

#ifndef MOE_TOOLS_COMMON_FLOATTYPES_H
#define MOE_TOOLS_COMMON_FLOATTYPES_H

#include "moe/Support/Result.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace moe {

using Bytes = std::vector<uint8_t>;

/// Rounds to nearest even. Fails if a finite value would become infinite.
Result<Bytes> encodeFloats(std::string_view type,
                           std::span<const float> values);
std::vector<float> decodeFloats(std::string_view type, const Bytes &bytes);

template <typename T>
Bytes toBytes(std::span<const T> values) {
  const auto *begin = reinterpret_cast<const uint8_t *>(values.data());
  return {begin, begin + values.size_bytes()};
}

template <typename T>
std::vector<T> fromBytes(const Bytes &bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::copy_n(bytes.data(), bytes.size(),
              reinterpret_cast<uint8_t *>(values.data()));
  return values;
}

} // namespace moe

#endif // MOE_TOOLS_COMMON_FLOATTYPES_H
