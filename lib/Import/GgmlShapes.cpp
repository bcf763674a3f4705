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
/// places (recurrent layers have another form for one token); then matching
/// starts from names and follows operands.
static std::vector<const GgmlTensor *> findTwins(const GgmlGraph &graph,
                                                 const GgmlGraph &probe) {
  auto isSameNode = [](const GgmlTensor &a, const GgmlTensor &b) {
    return a.op == b.op && a.sources == b.sources;
  };
  if (std::ranges::equal(graph.tensors, probe.tensors, isSameNode)) {
    auto all = llvm::make_pointer_range(probe.tensors);
    return {all.begin(), all.end()};
  }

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

/// ggml has no ranks, so a graph for exactly one token does not show that
/// dimension. The ops that take ids do, and it spreads from them.
static void restoreOneToken(const GgmlGraph &graph,
                            std::vector<GgmlShape> &shapes) {
  bool changed = true;
  auto rankOf = [&](size_t index) { return shapes[index].shape.size(); };
  auto raise = [&](size_t index, size_t rank) {
    auto &shape = shapes[index].shape;
    for (; !graph.tensors[index].isWeight &&
           shape.size() < std::min<size_t>(rank, 4);
         changed = true)
      shape.insert(shape.begin(), 1);
  };
  auto visit = [&](size_t index) {
    const GgmlTensor &node = graph.tensors[index];
    const std::string &op = node.op;
    if (op == "none")
      return;
    raise(index, 2);
    if (node.isView() || op == "cont" || op == "repeat")
      return;
    size_t idsPosition = op == "mul_mat_id" || op == "add_id"   ? 2
                         : op == "get_rows" || op == "set_rows" ? 1
                                                                : SIZE_MAX;
    if (idsPosition < node.sources.size()) {
      size_t ids = node.sources[idsPosition];
      if (op == "get_rows" && graph.tensors[node.sources[0]].isWeight)
        return;
      raise(ids, 2);
      raise(index, rankOf(ids) + 1);
    }
    for (auto [position, source] : llvm::enumerate(node.sources)) {
      if (position == idsPosition || graph.tensors[source].isWeight)
        continue;
      raise(source, rankOf(index));
      raise(index, rankOf(source));
    }
  };
  while (std::exchange(changed, false)) {
    llvm::for_each(llvm::seq(shapes.size()), visit);
    llvm::for_each(llvm::reverse(llvm::seq(shapes.size())), visit);
  }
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
  if (llvm::any_of(graph.tensors, [&](const GgmlTensor &node) {
        return node.op == "mul_mat_id" && !node.sources.empty() &&
               shapes[node.sources.back()].shape.size() == 1;
      }))
    restoreOneToken(graph, shapes);
  return shapes;
}

} // namespace moe
