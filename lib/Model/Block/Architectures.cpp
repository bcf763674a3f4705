// One row for each MoE architecture of llama.cpp, under its GGUF name, and
// for Ollama's `gptoss`.

#include "moe/Model/Architecture.h"

#include <algorithm>

namespace moe {

using enum Activation;
using enum Architecture::Feature;

static constexpr GatingFunction softmax = GatingFunction::Softmax;
static constexpr GatingFunction sigmoid = GatingFunction::Sigmoid;
static constexpr GatingFunction topKSoftmax = GatingFunction::TopKSoftmax;
static constexpr std::nullopt_t fromFile = std::nullopt;

static constexpr uint32_t routerKeys = GatingKey | NormKey | ScaleKey;
static constexpr uint32_t clampKeys = ClampKey | SharedClampKey;
static constexpr uint32_t deepseek3 = routerKeys | SelectionBias | Shared;
static constexpr uint32_t deepseek4 = deepseek3 | clampKeys | ClampBeforeSilu;
static constexpr uint32_t nemotron = NormKey | ScaleKey | SelectionBias |
                                     Ungated | Latent | Shared | CountByRouter;

// clang-format off
static constexpr Architecture architectures[] = {
  {"afmoe",          Silu,     sigmoid,   deepseek3},
  {"arctic",         Silu,     softmax,   Norm | DenseBeside},
  {"bailingmoe",     Silu,     softmax,   NormKey | ScaleKey | Shared},
  {"bailingmoe2",    Silu,     fromFile,  deepseek3},
  {"bailingmoe3",    Silu,     fromFile,  deepseek3 | clampKeys},
  {"beam",           Silu,     sigmoid,   routerKeys | SelectionBias},
  {"clover_moe",     Silu,     softmax,   Norm | Shared | SharedGate},
  {"cohere2moe",     Silu,     sigmoid,   routerKeys | Shared, 0.5F},
  {"dbrx",           Silu,     softmax,   Norm},
  {"deepseek",       Silu,     softmax,   ScaleKey | Shared},
  {"deepseek2",      Silu,     softmax,   deepseek3 | HostsGlmFlash},
  {"deepseek2-ocr",  Silu,     softmax,   deepseek3},
  {"deepseek32",     Silu,     fromFile,  deepseek3},
  {"deepseek4",      Silu,     fromFile,  deepseek4 | IdTable},
  {"deepseek41",     Silu,     fromFile,
   deepseek4 | NormAddsEpsilon | NormNeedsSeveral},
  {"dflash",         Silu,     fromFile,  deepseek4},
  {"dots1",          Silu,     fromFile,  deepseek3},
  {"dots3note",      Silu,     fromFile,  deepseek3},
  {"ernie4_5-moe",   Silu,     softmax,   Norm | SelectionBias | Shared},
  {"exaone-moe",     Silu,     fromFile,  deepseek3},
  {"flint",          Silu,     fromFile,  deepseek3},
  {"gemma4",         Gelu,     softmax,
   Norm | Shared | SharedIsDense | BranchNorms},
  {"glm-dsa",        Silu,     sigmoid,   deepseek3},
  {"glm4moe",        Silu,     sigmoid,   deepseek3},
  {"glm5-next",      Silu,     sigmoid,   deepseek4},
  {"gpt-oss",        SiluOai,  topKSoftmax, Biases},
  {"gptoss",         SiluOai,  topKSoftmax, Biases | MergedInTurn},
  {"granite",        Silu,     softmax,   Norm | Shared},
  {"granite_swa",    Silu,     softmax,   Norm | Shared | SharedMerged},
  {"granitehybrid",  Silu,     softmax,   Norm | Shared},
  {"granitemoe",     Silu,     softmax,   Norm | Shared},
  {"grok",           Gelu,     softmax,
   Norm | Shared | SharedIsDense, 0.70710678F},
  {"hunyuan-moe",    Silu,     softmax,   Norm | Shared},
  {"hy_v3",          Silu,     sigmoid,   deepseek3},
  {"hy_v4",          Silu,     fromFile,
   deepseek3 | ClampKey | ClampBeforeSilu},
  {"inkling2",       Situ,     sigmoid,
   Norm | NormAddsEpsilon | ScaleKey | SelectionBias},
  {"inkling2_loop",  Situ,     sigmoid,
   Norm | NormAddsEpsilon | ScaleKey | SelectionBias},
  {"jamba",          Silu,     softmax,   0},
  {"k2-horizon",     Silu,     sigmoid,   deepseek3},
  {"kimi-k3",        Situ,     fromFile,  deepseek3 | Latent},
  {"kimi-k31",       Situ,     fromFile,  deepseek3 | Latent},
  {"kimi-linear",    Silu,     fromFile,
   GatingKey | ScaleKey | Norm | SelectionBias | Shared},
  {"kolibri1",       Silu,     fromFile,
   GatingKey | NormKey | SelectionBias | RankLogits | Shared},
  {"laguna",         Silu,     sigmoid,   deepseek3},
  {"lfm2moe",        Silu,     fromFile,  GatingKey | Norm | SelectionBias},
  {"llada-moe",      Silu,     softmax,   0},
  {"llama",          Silu,     softmax,   Norm},
  {"llama-embed",    Silu,     softmax,   Norm},
  {"llama4",         Silu,     sigmoid,   RankLogits | WeighInput | Shared},
  {"maion-coder",    Silu,     softmax,   Norm | Latent},
  {"maple",          Silu,     softmax,   Norm | ClampKey | ClampBeforeSilu},
  {"mellum",         Silu,     softmax,   GatingKey | NormKey | Norm},
  {"mimo2",          Silu,     sigmoid,   Norm | SelectionBias},
  {"minicpm",        Silu,     softmax,   Norm},
  {"minimax-01",     Silu,     softmax,   Norm},
  {"minimax-m2",     Silu,     fromFile,  GatingKey | Norm | SelectionBias},
  {"minimax-m3",     SiluOai,  fromFile,  deepseek3},
  {"mistral-large4", Silu,     fromFile,  routerKeys | Shared},
  {"mistral3",       Silu,     softmax,   Norm},
  {"mistral4",       Silu,     softmax,   deepseek3},
  {"nemotron_h",     ReluSquared, sigmoid,   nemotron},
  {"nemotron_h_moe", ReluSquared, sigmoid,   nemotron},
  {"nomic-bert-moe", Gelu,     softmax,   Ungated},
  {"olmoe",          Silu,     softmax,   0},
  {"phimoe",         Silu,     softmax,   Norm},
  {"qwen2moe",       Silu,     softmax,   Shared | SharedGate},
  {"qwen35moe",      Silu,     softmax,   Norm | Shared | SharedGate},
  {"qwen3moe",       Silu,     softmax,   Norm},
  {"qwen3next",      Silu,     softmax,   Norm | Shared | SharedGate},
  {"qwen3vlmoe",     Silu,     softmax,   Norm},
  {"qwen4exp",       Silu,     softmax,   Norm | Shared | SharedGate},
  {"rnd1",           Silu,     softmax,   Norm},
  {"smallthinker",   Relu,     fromFile,  GatingKey | Norm | RouterInput},
  {"step35",         Silu,     sigmoid,   deepseek3 | clampKeys},
  {"xing4_0",        Silu,     softmax,   deepseek3},
  {"zonos3",         Silu,     topKSoftmax,
   SelectionBias | RouterNorm | Latent},
};
// clang-format on

std::span<const Architecture> allArchitectures() { return architectures; }

const Architecture *findArchitecture(std::string_view name) {
  const auto *found =
      std::ranges::find(architectures, name, &Architecture::name);
  return found == std::end(architectures) ? nullptr : found;
}

} // namespace moe
