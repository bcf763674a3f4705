#include "GgmlShapes.h"

#include "moe/Dialect/Moe/MoeOps.h"
#include "llvm/ADT/StringMap.h"

namespace moe {

/// Names that a model gave to one tensor alone; ggml numbers the nameless.
static llvm::StringMap<const GgmlTensor *>
findLandmarks(const GgmlGraph &graph) {
  llvm::StringMap<const GgmlTensor *> landmarks;
  for (const GgmlTensor &tensor : graph.tensors) {
    if (tensor.name.starts_with("node_") || tensor.name.starts_with("leaf_"))
      continue;
    if (auto [entry, isNew] = landmarks.try_emplace(tensor.name, &tensor);
        !isNew)
      entry->second = nullptr;
  }
  return landmarks;
}

/// Each tensor's counterpart in `probe`, or null. The graphs may differ in
/// places (recurrent layers have another form for one token), so matching
/// starts from names and follows operands.
static std::vector<const GgmlTensor *> findTwins(const GgmlGraph &graph,
                                                 const GgmlGraph &probe) {
  auto ours = findLandmarks(graph);
  auto theirs = findLandmarks(probe);
  std::vector<const GgmlTensor *> twins(graph.tensors.size());
  for (size_t index = twins.size(); index-- > 0;) {
    const GgmlTensor &tensor = graph.tensors[index];
    const GgmlTensor *&twin = twins[index];
    if (ours.lookup(tensor.name))
      twin = theirs.lookup(tensor.name);
    if (twin && (twin->op != tensor.op ||
                 twin->sources.size() != tensor.sources.size()))
      twin = nullptr;
    if (!twin)
      continue;
    for (auto [source, other] : llvm::zip(tensor.sources, twin->sources))
      if (!twins[source])
        twins[source] = &probe.tensors[other];
  }
  return twins;
}

static size_t getRank(const GgmlTensor &tensor) {
  size_t rank = tensor.extents.size();
  while (rank > 1 && tensor.extents[rank - 1] == 1)
    --rank;
  return rank;
}

static GgmlShape compare(const GgmlTensor &tensor, int64_t tokens,
                         const GgmlTensor &twin, int64_t twinTokens) {
  size_t rank = std::max(getRank(tensor), getRank(twin));
  size_t slowest = rank - 1;
  GgmlShape result;
  result.shape.assign(tensor.extents.rend() - rank, tensor.extents.rend());
  result.isContiguous = tensor.isContiguous && twin.isContiguous;

  auto agree = [](llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b,
                  size_t count) {
    return a.take_front(count) == b.take_front(count);
  };
  bool hasTokens =
      tensor.extents[slowest] == tokens && twin.extents[slowest] == twinTokens;
  if (!agree(tensor.extents, twin.extents, hasTokens ? slowest : rank))
    return result;
  if (hasTokens)
    result.shape.front() = kTokens;
  result.isStable = agree(tensor.strides, twin.strides, rank) &&
                    tensor.viewOffset == twin.viewOffset;
  return result;
}

std::vector<GgmlShape> inferShapes(const GgmlGraph &graph,
                                   const GgmlGraph &probe) {
  std::vector<GgmlShape> shapes;
  for (auto [tensor, twin] :
       llvm::zip(graph.tensors, findTwins(graph, probe))) {
    shapes.push_back(
        compare(tensor, graph.tokens, twin ? *twin : tensor, probe.tokens));
    shapes.back().isStable &= twin != nullptr;
  }
  return shapes;
}

} // namespace moe
