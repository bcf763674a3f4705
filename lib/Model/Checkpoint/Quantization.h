#ifndef MOE_LIB_MODEL_CHECKPOINT_QUANTIZATION_H
#define MOE_LIB_MODEL_CHECKPOINT_QUANTIZATION_H

#include <cstdint>

namespace moe::checkpoint {

struct Section;

struct Quantization {
  enum class Method : uint8_t {
    None,
    Fp8,
    Mxfp4,
    GptqV1,
    GptqV2,
    /// Either version, with every zero point at the middle code.
    GptqSymmetric,
    Awq,
    // The int4 of compressed-tensors.
    PackedSymmetric,
    PackedAsymmetric
  };

  Method method = Method::None;
  /// The rows and columns that share a scale. Zero stands for all.
  int64_t groupRows = 1;
  int64_t groupColumns = 0;

  bool operator==(const Quantization &) const = default;
};

inline bool isPacked(Quantization::Method method) {
  return method == Quantization::Method::PackedSymmetric ||
         method == Quantization::Method::PackedAsymmetric;
}

Quantization readQuantization(const Section &section);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_QUANTIZATION_H
