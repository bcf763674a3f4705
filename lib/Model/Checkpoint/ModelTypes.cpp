// One row for each `model_type` that a config.json may name.

#include "moe/Model/ModelType.h"

namespace moe {

using enum ModelType::Feature;

static constexpr uint32_t normed = MoeWidth | NormKey | Norm;
static constexpr uint32_t biased = Sigmoid | SelectionBias;
static constexpr uint32_t grouped = normed | biased | Groups | Scaled;
static constexpr uint32_t deepseek2 = MoeWidth | Scaled | SharedCounted;
static constexpr uint32_t deepseek3 = grouped | SharedCounted;
static constexpr uint32_t alwaysNormed = MoeWidth | Norm | biased | Scaled;

// clang-format off
static constexpr ModelType modelTypes[] = {
  {"afmoe",            "afmoe",         alwaysNormed | SharedCounted, 1, 2},
  {"bailing_hybrid",   "bailingmoe3",   deepseek3, 2.5, 1, 8, 4},
  {"beam",             "beam",          grouped, 2.5, 0, 8, 4},
  {"cohere2_moe",      "cohere2moe",    SelectionKey | NormKey | Norm | SharedCounted},
  {"deepseek_ocr2",    "deepseek2-ocr", deepseek2, 1, 2},
  {"deepseek_v2",      "deepseek2",     deepseek2, 1, 2},
  {"deepseek_v3",      "deepseek2",     deepseek3, 2.5, 1, 8, 4},
  {"deepseek_v32",     "deepseek32",    deepseek3, 2.5, 1, 8, 4},
  {"deepseek_v4",      "deepseek4",
   MoeWidth | Norm | SqrtSoftplus | SelectionBias | Scaled | SharedSingle, 1.5},
  {"dots1",            "dots1",         deepseek3 & ~Norm},
  {"ernie4_5_moe",     "ernie4_5-moe",  MoeWidth | SelectionBias | SharedCounted, 1, 2},
  {"exaone_moe",       "exaone-moe",    deepseek3, 2.5, 1},
  {"flex_olmo",        "olmoe",         NormKey},
  {"flint",            "flint",         normed | Sigmoid | SharedSized, 1, 1024},
  {"gemma4",           "gemma4",        MoeWidth | SharedDense},
  {"glm4_moe",         "glm4moe",       deepseek3, 1, 1},
  {"glm4_moe_lite",    "deepseek2",     deepseek3, 1.8, 1},
  {"glm4v_moe",        "glm4moe",       deepseek3, 1, 1},
  {"glm5_next",        "glm5-next",     deepseek3, 2.5, 1},
  {"glm_moe_dsa",      "glm-dsa",       deepseek3, 2.5, 1},
  {"gpt_oss",          "gpt-oss",       GptOss | Transposed | Interleaved},
  {"granitemoe",       "granitemoe",    0},
  {"granitemoe_swa",   "granitemoe",    SharedBeside},
  {"granitemoehybrid", "granitehybrid", SharedBeside, 1, 1024},
  {"granitemoeshared", "granitemoe",    SharedBeside},
  {"hunyuan_v1_moe",   "hunyuan-moe",   SharedSingle},
  {"hy_v3",            "hy_v3",         alwaysNormed | SharedCounted, 2.826, 1},
  {"hy_v4",            "hy_v4",         deepseek3, 2.827, 1},
  {"hy_v4_vl",         "hy_v4",         deepseek3, 2.827, 1},
  {"jamba",            "jamba",         0},
  {"kimi_k2",          "deepseek2",     deepseek3, 2.5, 1, 8, 4},
  {"kimi_linear",      "kimi-linear",   deepseek3, 2.446, 1},
  {"kolibri1",         "kolibri1",      MoeWidth | NormKey | biased | SharedSized, 1, 512},
  {"kolibri1_1",       "kolibri1",      MoeWidth | NormKey | biased | SharedSized, 1, 512},
  {"laguna",           "laguna",        alwaysNormed | SharedSized, 1, 512},
  {"lara_mini",        "qwen3moe",      normed | SharedSized, 1, 512},
  {"lfm2_moe",         "lfm2moe",       normed | biased | Scaled},
  {"llama4",           "llama4",        Transposed | SharedSingle},
  {"mellum",           "mellum",        normed},
  {"mimo_v2_flash",    "mimo2",         grouped},
  {"minicpm5_moe",     "deepseek2",     deepseek3, 3.66, 1},
  {"minimax",          "minimax-01",    0},
  {"minimax_m2",       "minimax-m2",    biased},
  {"minimax_m3_vl",    "minimax-m3",    Norm | biased | Scaled | SharedSized, 2, 3072},
  {"mistral4",         "mistral4",      deepseek3 & ~biased, 1, 1},
  {"mistral_large4",   "mistral-large4", deepseek3 & ~(biased | NormKey), 1, 1},
  {"mixtral",          "llama",         0},
  {"nemotron_h",       "nemotron_h_moe", grouped | SharedSized, 1, 7688},
  {"olmoe",            "olmoe",         NormKey},
  {"qwen2_moe",        "qwen2moe",      MoeWidth | NormKey | SharedSized, 1, 5632},
  {"qwen3_5_moe",      "qwen35moe",     MoeWidth | SharedSized, 1, 512},
  {"qwen3_moe",        "qwen3moe",      MoeWidth | NormKey},
  {"qwen3_next",       "qwen3next",     normed | SharedSized, 1, 512},
  {"qwen3_omni_moe",   "qwen3moe",      normed},
  {"qwen3_vl_moe",     "qwen3vlmoe",    MoeWidth | EitherOrder},
  {"qwen4_exp",        "qwen4exp",      normed | SharedSized, 1, 512},
  {"qwen4_moe",        "qwen4exp",      normed | SharedSized, 1, 512},
  {"solar_open",       "glm4moe",       deepseek3, 1, 1},
  {"step3p5",          "step35",        alwaysNormed | SharedSized, 1, 1280},
  {"unlimited_ocr",    "deepseek2-ocr", deepseek2, 1, 2},
};
// clang-format on

std::span<const ModelType> allModelTypes() { return modelTypes; }

} // namespace moe
