// A graph is scheduled before moec sees its blocks. If one with stand-ins turns
// out to be ggml's, its products run as they do in a long batch without moec:
// on a copy of the experts that they use.

#ifndef MOE_LLAMA_CPP_STREAMING_H
#define MOE_LLAMA_CPP_STREAMING_H

#include "Memory.h"

namespace moe::ggml {

class StreamedProduct {
public:
  /// Whether ggml cannot run the node as it is.
  static bool isNeeded(const Tensor *node);
  static uint64_t getStagingBytes(const Tensor *node);

  explicit StreamedProduct(const Tensor *node) : node(node) {}
  /// Gives a node that ggml can run, which is valid until the next call.
  /// `stock` has the back end's own functions.
  Tensor *stage(Backend *backend, const Backend &stock, std::byte *staging);

private:
  const Tensor *node;
  Tensor product{}, matrices{}, ids{};
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_STREAMING_H
