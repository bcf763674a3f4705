#ifndef MOE_SUPPORT_SHAPE_H
#define MOE_SUPPORT_SHAPE_H

#include <cstdint>
#include <span>
#include <string>

namespace moe {

/// "[T, 2048]": a negative extent stands for the token count.
inline std::string formatShape(std::span<const int64_t> shape) {
  std::string text;
  for (int64_t extent : shape) {
    text += text.empty() ? "" : ", ";
    text += extent < 0 ? "T" : std::to_string(extent);
  }
  return "[" + text + "]";
}

} // namespace moe

#endif // MOE_SUPPORT_SHAPE_H
