#ifndef MOE_LLAMA_CPP_NODES_H
#define MOE_LLAMA_CPP_NODES_H

#include "Abi.h"

#include <memory>

namespace moe::ggml {

/// Room for some nodes of the plug-in's own.
class Nodes {
public:
  explicit Nodes(size_t count)
      : context(api.init({count * api.tensor_overhead(), nullptr, true}),
                api.free) {}

  Context *get() const { return context.get(); }

  /// A node that calls `function` on each of the CPU's threads.
  Tensor *custom(CustomOp function, void *data) const {
    constexpr int f32 = 0;
    constexpr int allThreads = -1;
    Tensor *node = api.custom_4d(get(), f32, 1, 1, 1, 1, nullptr, 0, function,
                                 allThreads, data);
    node->flags |= Tensor::Compute;
    return node;
  }

private:
  std::unique_ptr<Context, void (*)(Context *)> context;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_NODES_H
