// What a Hugging Face `model_type` implies about its expert block.

#ifndef MOE_MODEL_MODELTYPE_H
#define MOE_MODEL_MODELTYPE_H

#include <cstdint>
#include <span>
#include <string_view>

namespace moe {

struct ModelType {
  enum Feature : uint32_t {
    /// An expert's width is `moe_intermediate_size`, not `intermediate_size`.
    MoeWidth = 1 << 0,
    /// `norm_topk_prob` counts. Transformers ignores it elsewhere.
    NormKey = 1 << 1,
    /// That key is true if it is left out.
    NormByDefault = 1 << 2,
    /// Sigmoid scores, a selection bias, groups and a scale.
    GroupedRouter = 1 << 3,
    /// Biases everywhere, and the clamped SwiGLU.
    GptOss = 1 << 4,
    /// Fused float experts are stored `[E, in, out]`.
    Transposed = 1 << 5,
    /// Gate and up alternate.
    Interleaved = 1 << 6,

    /// `shared_expert_intermediate_size` wide, with a sigmoid gate.
    SharedGated = 1 << 7,
    /// As wide as `n_shared_experts` experts.
    SharedCounted = 1 << 8,
    /// `shared_mlp` beside the block, `shared_intermediate_size` wide.
    SharedBeside = 1 << 9,
    /// As wide as one expert.
    SharedSingle = 1 << 10,
  };

  std::string_view name;
  /// The GGUF architecture whose block it has.
  std::string_view architecture;
  uint32_t features;

  // Transformers' values for keys that are left out.
  double scale = 1;
  int64_t groups = 1;
  int64_t groupsUsed = 1;
  int64_t sharedWidth = 0;

  bool has(Feature feature) const { return features & feature; }
};

std::span<const ModelType> allModelTypes();

} // namespace moe

#endif // MOE_MODEL_MODELTYPE_H
