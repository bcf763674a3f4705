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
    /// That key is true if it is left out, or does not count.
    Norm = 1 << 2,
    Sigmoid = 1 << 3,
    SelectionBias = 1 << 4,
    /// `n_group` and `topk_group` count.
    Groups = 1 << 5,
    /// `routed_scaling_factor` counts.
    Scaled = 1 << 6,
    /// Biases everywhere, and the clamped SwiGLU.
    GptOss = 1 << 7,
    /// Fused experts are stored `[E, in, out]`.
    Transposed = 1 << 8,
    /// Files have either order, and the shapes show which.
    EitherOrder = 1 << 9,
    /// Gate and up alternate.
    Interleaved = 1 << 10,

    /// `shared_expert_intermediate_size` wide.
    SharedSized = 1 << 11,
    /// As wide as `n_shared_experts` experts.
    SharedCounted = 1 << 12,
    /// `shared_mlp` beside the block, `shared_intermediate_size` wide.
    SharedBeside = 1 << 13,
    /// As wide as one expert.
    SharedSingle = 1 << 14,
    /// The layer's `mlp`, `intermediate_size` wide.
    SharedDense = 1 << 15,

    SqrtSoftplus = 1 << 16,
    /// `expert_selection_fn` chooses a sigmoid, or a softmax over the chosen.
    SelectionKey = 1 << 17,
  };

  std::string_view name;
  /// The GGUF architecture that gives the activation, and what is not set here.
  std::string_view architecture;
  uint32_t features;

  // Transformers' values for keys that are left out.
  double scale = 1;
  /// The width, or the count.
  int64_t shared = 0;
  int64_t groups = 1;
  int64_t groupsUsed = 1;

  bool has(Feature feature) const { return features & feature; }
};

std::span<const ModelType> allModelTypes();

} // namespace moe

#endif // MOE_MODEL_MODELTYPE_H
