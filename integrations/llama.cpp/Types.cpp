#include "Types.h"

namespace moe::ggml {

/// Of 256 weights, once repacked for a GPU; 0 for a type that is not taken.
static uint64_t getPackedBytes(const Tensor *experts) {
  static constexpr std::pair<std::string_view, uint64_t> types[] = {
      {"f32", 1024},  {"f16", 512},   {"bf16", 512},   {"q8_0", 272},
      {"q6_K", 212},  {"q5_K", 184},  {"q5_1", 192},   {"q5_0", 176},
      {"q4_K", 152},  {"q4_1", 160},  {"q4_0", 144},   {"iq4_nl", 144},
      {"mxfp4", 136}, {"nvfp4", 144}, {"iq4_xs", 140}, {"q3_K", 116}};
  for (auto [name, bytes] : types)
    if (name == api.type_name(experts->type))
      return bytes;
  return 0;
}

bool hasUsefulType(const Tensor *experts) {
  return getPackedBytes(experts) != 0;
}

uint64_t estimatePackedBytes(const Tensor *experts) {
  auto pad = [](uint64_t extent) { return (extent + 127) / 128 * 128; };
  auto [columns, rows, count, one] = experts->extents;
  int matrices = hasInName(experts, "gate_up") ? 2 : 1;
  return count * matrices * pad(rows / matrices) * pad(columns) / 256 *
         getPackedBytes(experts);
}

} // namespace moe::ggml
