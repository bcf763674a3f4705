#include "GgmlMemory.h"

namespace moe {

GgmlMemory::GgmlMemory(const GgmlGraph &graph)
    : tensors(graph.tensors), writes(tensors.size()) {
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    std::optional<size_t> shared =
        tensor.isView() ? tensor.sources[0] : findOverwritten(index);
    owners.push_back(shared ? owners[*shared] : index);
    times.push_back(index);
  }
}

std::optional<size_t> GgmlMemory::findOverwritten(size_t index) const {
  const GgmlTensor &node = tensors[index];
  if (!node.viewOffset || node.isView() || node.sources.empty())
    return std::nullopt;
  return node.op == "set_rows" || node.op == "cpy" ? node.sources.back()
                                                   : node.sources[0];
}

void GgmlMemory::noteWrite(size_t index) {
  if (findOverwritten(index))
    writes[owners[index]].push_back(index);
}

/// Whether they are different columns of the same rows, as gate and up are.
static bool areSideBySide(const GgmlTensor &a, const GgmlTensor &b) {
  int64_t pitch = a.strides[1];
  auto hasPitch = [&](const GgmlTensor &tensor) {
    return llvm::all_of(llvm::drop_begin(tensor.strides),
                        [&](int64_t stride) { return stride % pitch == 0; });
  };
  if (pitch == 0 || !hasPitch(a) || !hasPitch(b))
    return false;
  auto start = [&](const GgmlTensor &tensor) {
    return static_cast<double>(tensor.viewOffset.value_or(0) % pitch);
  };
  auto end = [&](const GgmlTensor &tensor) {
    return start(tensor) +
           static_cast<double>(tensor.extents[0]) * tensor.strides[0];
  };
  return std::max(end(a), end(b)) <= pitch &&
         (end(a) <= start(b) || end(b) <= start(a));
}

bool GgmlMemory::isOutdated(size_t index) const {
  for (size_t write : llvm::reverse(writes[owners[index]])) {
    if (write <= times[index])
      break;
    if (!areSideBySide(tensors[index], tensors[write]))
      return true;
  }
  return false;
}

} // namespace moe
