#ifndef MOE_LLAMA_CPP_BLOCK_H
#define MOE_LLAMA_CPP_BLOCK_H

#include "Abi.h"

#include <vector>

namespace moe::ggml {

/// A run of nodes that computes one layer's routed experts and nothing else.
/// It starts at the router if that is among the same device's nodes.
struct Block {
  int layer = 0;
  int first = 0;
  int last = 0;
  int64_t tokens = 0;
  /// The matrices of its first product.
  const Tensor *experts = nullptr;
  /// All experts are in use.
  bool isWarmUp = false;
  /// Why it must stay with ggml. What follows is complete only if it is empty.
  std::string obstacle;

  /// Leaves and nodes, each after its sources. The last one is the output.
  std::vector<Tensor *> tensors;
  std::vector<Tensor *> inputs;
  std::vector<Tensor *> weights;

  Tensor *output() const { return tensors.back(); }
  int indexOf(const Tensor *tensor) const;
  bool isLeaf(const Tensor *tensor) const;
};

/// One block for each choice of experts in `graph`, in order. If its end
/// `isObserved`, a callback may read the last node's operands.
std::vector<Block> findBlocks(const Graph &graph, bool isObserved);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_BLOCK_H
