#ifndef MOE_SUPPORT_LAYERS_H
#define MOE_SUPPORT_LAYERS_H

#include <cstdint>
#include <span>
#include <string>

namespace moe {

/// "1-3, 5", for ascending indices.
inline std::string formatLayers(std::span<const int64_t> layers) {
  std::string text;
  for (size_t i = 0; i < layers.size(); ++i) {
    bool follows = i > 0 && layers[i - 1] + 1 == layers[i];
    bool continues = i + 1 < layers.size() && layers[i + 1] - 1 == layers[i];
    if (!follows)
      text += (i > 0 ? ", " : "") + std::to_string(layers[i]);
    else if (!continues)
      text += "-" + std::to_string(layers[i]);
  }
  return text.empty() ? "none" : text;
}

} // namespace moe

#endif // MOE_SUPPORT_LAYERS_H
