#include "Types.h"

#include <algorithm>

namespace moe::ggml {

bool hasUsefulType(const Tensor *experts) {
  static constexpr std::string_view types[] = {
      "f32",  "f16",  "bf16", "q8_0",   "q6_K",  "q5_K",  "q5_1",   "q5_0",
      "q4_K", "q4_1", "q4_0", "iq4_nl", "mxfp4", "nvfp4", "iq4_xs", "q3_K"};
  return std::ranges::count(types, api.type_name(experts->type)) != 0;
}

} // namespace moe::ggml
