#ifndef MOE_LIB_MODEL_CHECKPOINT_QUANTIZATION_H
#define MOE_LIB_MODEL_CHECKPOINT_QUANTIZATION_H

#include <cstdint>
#include <vector>

namespace moe::checkpoint {

struct Section;

/// One way in which a checkpoint quantises matrices.
struct Scheme {
  enum class Method : uint8_t {
    Fp8,
    /// A signed code in each byte.
    Int8,
    Mxfp4,
    Nvfp4,
    GptqV1,
    GptqV2,
    /// Either version, with every zero point at the middle code.
    GptqSymmetric,
    Awq,
    // The packed integers of compressed-tensors.
    PackedSymmetric,
    PackedAsymmetric
  };

  Method method;
  /// The rows and columns that share a scale. Zero stands for all.
  int64_t groupRows = 1;
  int64_t groupColumns = 0;
  /// Of packed integers.
  int64_t bits = 0;
  /// A `g_idx` may scatter the groups. Else it is not read until loading.
  bool hasActOrder = false;

  bool operator==(const Scheme &) const = default;
};

/// The schemes that a config names. Which module has which is left to the
/// tensors: a config's patterns speak of the names in its writer's memory.
using Quantization = std::vector<Scheme>;

Quantization readQuantization(const Section &section);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_QUANTIZATION_H
