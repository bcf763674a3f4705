// ggml's scheduler runs an op where its weights are, or copies them there. When
// it asks a GPU about an op on experts in host memory, the op gets a tensor
// that seems to be on that GPU already. The model's own tensor does not change.

#ifndef MOE_LLAMA_CPP_STANDIN_H
#define MOE_LLAMA_CPP_STANDIN_H

#include "Abi.h"

#include <memory>
#include <vector>

namespace moe::ggml {

struct StandIn {
  /// Null unless `tensor` is one, or if it is null.
  static StandIn *of(const Tensor *tensor) {
    return tensor && tensor->extra == tensor
               ? reinterpret_cast<StandIn *>(tensor->extra)
               : nullptr;
  }

  /// Copies a bias to the GPU, if it has changed.
  void refresh();

  /// A matrix's data is still in host memory, so ggml must never compute on it.
  Tensor tensor;
  Tensor *original;
  Device *gpu;
  /// Counts the writes to the original.
  uint64_t version = 1;
  uint64_t copiedVersion = 0;
  decltype(Buffer::write) writeToGpu = nullptr;
  /// Why later graphs get the original.
  std::string refusal;
  std::shared_ptr<Buffer> buffer;
};

/// Gives `op` a stand-in, if moec is to run its block on `gpu`. To be called
/// when the scheduler asks whether to offload it.
bool claimForGpu(Device *gpu, Tensor *op);

bool hasStandIn(const Tensor *original);
/// The stand-ins among the nodes' sources.
std::vector<StandIn *> findStandIns(std::span<Tensor *const> nodes);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_STANDIN_H
