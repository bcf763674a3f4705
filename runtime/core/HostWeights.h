// Finds a layer's weights and checks them against the artifact.

#ifndef MOE_RUNTIME_CORE_HOSTWEIGHTS_H
#define MOE_RUNTIME_CORE_HOSTWEIGHTS_H

#include "moe/Artifact/Artifact.h"
#include "moe/Model/Model.h"
#include "moe/moert.h"

namespace moe::runtime {

struct HostWeights {
  /// For each of the program's weights, its bytes as a GGUF holds them.
  std::vector<TensorData> data;
  std::shared_ptr<const void> owner;
};

/// Compares what the weights do not show: the architecture, the settings, and
/// whether the block has more tensors.
Status checkSameBlock(const schema::Artifact &artifact, uint32_t layer,
                      const Model &model);
Status checkSameBlock(const schema::Artifact &artifact, uint32_t layer,
                      std::span<const moe_tensor> tensors);

/// Whether matrices that are given so must be transposed as they load.
bool needsTurning(const schema::Weight &weight, bool isColumnMajor);

/// The weight's bytes in a caller's tensor, whatever its name. Reads no data.
Result<TensorData> readWeight(const schema::Weight &weight,
                              const moe_tensor &given);

Result<HostWeights> findWeights(const schema::Executable &executable,
                                const schema::Layer &layer,
                                const std::shared_ptr<const Model> &model);
Result<HostWeights> findWeights(const schema::Executable &executable,
                                const schema::Layer &layer,
                                std::span<const moe_tensor> tensors);

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_HOSTWEIGHTS_H
