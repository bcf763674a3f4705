// Finds where blocks start and end. What they compute is the compiler's affair.

#include "Block.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

namespace moe::ggml {

using Tensors = std::vector<Tensor *>;

static bool contains(std::span<Tensor *const> tensors, const Tensor *tensor) {
  return std::ranges::find(tensors, tensor) != tensors.end();
}

int Block::indexOf(const Tensor *tensor) const {
  return std::ranges::find(tensors, tensor) - tensors.begin();
}

bool Block::isLeaf(const Tensor *tensor) const {
  return contains(inputs, tensor) || contains(weights, tensor);
}

static bool isProduct(const Tensor *node) {
  return isOp(node, "MUL_MAT_ID") && node->sources[0] && node->sources[1] &&
         node->sources[2];
}
static bool isAdapter(const Tensor *leaf) { return hasInName(leaf, ".lora_"); }
static const Tensor *idsOf(const Tensor *product) {
  return product->sources[2];
}

static int findLastProduct(const Graph &graph, int first) {
  int last = first;
  for (int i = first + 1; i < graph.nodeCount; ++i) {
    if (!isProduct(graph.nodes[i]))
      continue;
    if (idsOf(graph.nodes[i]) != idsOf(graph.nodes[first]))
      break;
    last = i;
  }
  return last;
}

/// Follows the last product through its scaling and the sum of its slots.
static int findEnd(const Graph &graph, int product) {
  Tensors derived = {graph.nodes[product]};
  int end = product;
  bool isSumming = false;
  for (int i = product + 1; i < graph.nodeCount; ++i) {
    Tensor *node = graph.nodes[i];
    bool usesDerived = false;
    bool usesOthers = false;
    for (const Tensor *source : node->sources)
      if (source)
        (contains(derived, source) ? usesDerived : usesOthers) = true;

    if (usesDerived && isOp(node, "VIEW"))
      isSumming = true;
    else if (isSumming
                 ? usesOthers || !(isOp(node, "ADD") || isOp(node, "CONT"))
                 : isOp(node, "MUL_MAT") || isProduct(node))
      break;
    if (usesDerived)
      derived.push_back(node);
    if (usesDerived && !isView(node))
      end = i;
  }
  return end;
}

/// The product that the ids come from, if it is at `earliest` or later.
static int findRouter(const Graph &graph, int earliest, int product) {
  const Tensor *wanted = idsOf(graph.nodes[product]);
  for (int i = product - 1; i >= earliest && wanted; --i) {
    if (graph.nodes[i] != wanted)
      continue;
    if (isOp(wanted, "MUL_MAT"))
      return i;
    wanted = wanted->sources[0];
  }
  return product;
}

/// Fills the block's lists with what its last node needs.
static Status collect(const Graph &graph, Block &block) {
  Tensors operands = {graph.nodes[block.last]};
  Tensors nodes;
  for (int i = block.last; i >= block.first; --i) {
    Tensor *node = graph.nodes[i];
    if (!contains(operands, node)) {
      if (!isView(node))
        return makeError("other work lies between the block's nodes");
      continue;
    }
    nodes.push_back(node);
    for (Tensor *source : node->sources)
      if (source)
        operands.push_back(source);
  }
  std::ranges::reverse(nodes);

  for (Tensor *node : nodes) {
    if (node != nodes.back() &&
        (node->flags & Tensor::Output ||
         countUses(graph, node) != std::ranges::count(operands, node)))
      return makeError("a value inside the block is wanted outside it");
    if (!isView(node) && !(node->flags & Tensor::Compute))
      return makeError("the block is on a branch that does not run");
    if (!isView(node) && node->viewSource && !contains(nodes, node->viewSource))
      return makeError("the block overwrites an input");
    for (Tensor *source : node->sources) {
      if (!source || contains(nodes, source))
        continue;
      if (isAdapter(source))
        return makeError("a LoRA adapter changes the block");
      // The scheduler names its copies DEVICE#NAME#NUMBER.
      if (hasInName(source, "#blk."))
        return makeError("a weight of the block is copied in for each batch");
      if (isView(node) && !api.is_contiguous(source))
        return makeError("the block takes a view of a strided input");
      if (block.isLeaf(source))
        continue;
      (isWeight(source) ? block.weights : block.inputs).push_back(source);
      block.tensors.push_back(source);
    }
    block.tensors.push_back(node);
  }
  if (!api.is_contiguous(block.output()))
    return makeError("the block's output is strided");
  return {};
}

static Status checkProducts(const Graph &graph, int first, int last) {
  for (int i = first; i <= last; ++i) {
    if (!isProduct(graph.nodes[i]))
      continue;
    const Tensor *matrix = graph.nodes[i]->sources[0];
    if (isAdapter(matrix))
      return makeError("a LoRA adapter changes the experts");
    if (!isWeight(matrix))
      return makeError("the experts are copied in for each batch");
    if (!isExpertMatrix(matrix))
      return makeError("the experts are not the model's own tensors");
    if (usesAllExperts(graph.nodes[i]))
      return makeError("all experts are in use, as in warm-up");
  }
  if (graph.nodes[first]->sources[1] == graph.nodes[last]->sources[1])
    return makeError("only a part of the block is on this device");
  return {};
}

static int getLayer(const Tensor *weight) {
  const char *prefix = std::strstr(weight->name, "blk.");
  return prefix ? std::strtol(prefix + 4, nullptr, 10) : 0;
}

static Block makeBlock(const Graph &graph, int earliest, int product,
                       bool isObserved) {
  int lastProduct = findLastProduct(graph, product);
  Block bare{.layer = getLayer(graph.nodes[product]->sources[0]),
             .first = product,
             .last = findEnd(graph, lastProduct),
             .tokens = graph.nodes[product]->extents[2],
             .experts = graph.nodes[product]->sources[0],
             .isWarmUp = usesAllExperts(graph.nodes[product])};
  Status status = checkProducts(graph, product, lastProduct);
  if (status && isObserved && bare.last + 1 == graph.nodeCount)
    status = makeError("a value inside the block is wanted outside it");
  if (status) {
    Block routed = bare;
    routed.first = findRouter(graph, earliest, product);
    if (collect(graph, routed))
      return routed;
    status = collect(graph, bare);
  }
  if (!status)
    bare.obstacle = status.error().message;
  return bare;
}

std::vector<Block> findBlocks(const Graph &graph, bool isObserved) {
  std::vector<Block> blocks;
  for (int i = 0, earliest = 0; i < graph.nodeCount; ++i) {
    if (!isProduct(graph.nodes[i]))
      continue;
    i = blocks.emplace_back(makeBlock(graph, earliest, i, isObserved)).last;
    earliest = i + 1;
  }
  return blocks;
}

} // namespace moe::ggml
