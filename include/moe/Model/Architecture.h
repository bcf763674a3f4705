// What an architecture's name implies about its expert block. A GGUF file does
// not store it.

#ifndef MOE_MODEL_ARCHITECTURE_H
#define MOE_MODEL_ARCHITECTURE_H

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace moe {

enum class Activation : uint8_t {
  Silu,
  Gelu,
  Relu,
  ReluSquared,
  SiluOai,
  Situ
};

/// With the values of GGUF's `expert_gating_func`.
enum class GatingFunction : uint8_t {
  Softmax = 1,
  Sigmoid,
  TopKSoftmax,
  SqrtSoftplus
};

struct Architecture {
  enum Feature : uint32_t {
    // Keys that override the row. llama.cpp ignores them elsewhere.
    GatingKey = 1 << 0,
    NormKey = 1 << 1,
    ScaleKey = 1 << 2,
    ClampKey = 1 << 3,
    SharedClampKey = 1 << 4,

    /// The chosen experts' weights are divided by their sum.
    Norm = 1 << 5,
    /// 1e-20 is added to that sum, instead of clamping it.
    NormAddsEpsilon = 1 << 6,
    /// A single weight is left as it is.
    NormNeedsSeveral = 1 << 7,
    SelectionBias = 1 << 8,
    /// Experts are ranked by their logits, not by their scores.
    RankLogits = 1 << 9,
    /// Some layers look their ids up by token.
    IdTable = 1 << 10,
    /// The router reads another tensor than the experts do.
    RouterInput = 1 << 11,
    RouterNorm = 1 << 12,
    /// GLM-4.7-Flash files of this name omit the gating key, and need sigmoid.
    HostsGlmFlash = 1 << 13,

    Ungated = 1 << 14,
    Biases = 1 << 15,
    WeighInput = 1 << 16,
    /// The limit applies to the gate before SiLU, not after.
    ClampBeforeSilu = 1 << 17,
    /// The experts work in a narrower space, if the file has the projections.
    Latent = 1 << 18,

    Shared = 1 << 19,
    SharedGate = 1 << 20,
    /// The shared expert's `up` tensor holds its gate too.
    SharedMerged = 1 << 21,
    /// The shared expert has the names of a dense layer's tensors.
    SharedIsDense = 1 << 22,
    /// The router and both branches have their own gains and norms.
    BranchNorms = 1 << 23,
    /// The layer has a dense FFN too, which belongs to the residual.
    DenseBeside = 1 << 24,
    /// A layer has as many experts as its router, and the key is their limit.
    CountByRouter = 1 << 25,
    /// A tensor that holds gate and up has their rows in turn.
    MergedInTurn = 1 << 26,
  };

  std::string_view name;
  Activation activation;
  /// Nothing, if the file must say.
  std::optional<GatingFunction> gating;
  uint32_t features;
  /// Scales the sum of the routed and shared experts.
  float sharedSumScale = 1;

  bool has(Feature feature) const { return features & feature; }
};

std::span<const Architecture> allArchitectures();
/// Null for a name that is not in the table.
const Architecture *findArchitecture(std::string_view name);

} // namespace moe

#endif // MOE_MODEL_ARCHITECTURE_H
