// One row for each `model_type` that a config.json may name.

#include "moe/Model/ModelType.h"

namespace moe {

using enum ModelType::Feature;

static constexpr uint32_t qwen3Next =
    MoeWidth | NormKey | NormByDefault | SharedGated;
static constexpr uint32_t deepseek3 =
    MoeWidth | NormKey | NormByDefault | GroupedRouter | SharedCounted;

// clang-format off
static constexpr ModelType modelTypes[] = {
  {"deepseek_v3",      "deepseek2",     deepseek3, 2.5, 8, 4},
  {"glm4_moe",         "glm4moe",       deepseek3},
  {"glm4_moe_lite",    "deepseek2",     deepseek3, 1.8},
  {"gpt_oss",          "gpt-oss",       GptOss | Transposed | Interleaved},
  {"granitemoe",       "granitemoe",    0},
  {"granitemoehybrid", "granitehybrid", SharedBeside, 1, 1, 1, 1024},
  {"granitemoeshared", "granitemoe",    SharedBeside},
  {"llama4",           "llama4",        Transposed | SharedSingle},
  {"mixtral",          "llama",         0},
  {"olmoe",            "olmoe",         NormKey},
  {"qwen2_moe",        "qwen2moe",      MoeWidth | NormKey | SharedGated,
   1, 1, 1, 5632},
  {"qwen3_5_moe",      "qwen35moe",     MoeWidth | SharedGated, 1, 1, 1, 512},
  {"qwen3_moe",        "qwen3moe",      MoeWidth | NormKey},
  {"qwen3_next",       "qwen3next",     qwen3Next, 1, 1, 1, 512},
};
// clang-format on

std::span<const ModelType> allModelTypes() { return modelTypes; }

} // namespace moe
