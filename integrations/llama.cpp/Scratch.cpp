#include "Scratch.h"

#include "Vulkan/VulkanGpu.h"
#include "core/Device.h"

#include <algorithm>

namespace moe::ggml {

std::span<std::byte> findScratch(const Block &block) {
  // At each address, the changes in how many unused and used values lie there.
  struct Edge {
    uintptr_t address;
    int unused;
    int used;
  };
  std::vector<Edge> edges;
  for (const Tensor *tensor : block.tensors) {
    auto begin = reinterpret_cast<uintptr_t>(addressOf(tensor));
    size_t bytes = api.nbytes(tensor);
    if (block.isLeaf(tensor) || tensor == block.output()) {
      edges.push_back({begin, 0, 1});
      edges.push_back({begin + bytes, 0, -1});
    } else if (!tensor->viewSource && tensor->buffer) {
      size_t unit = api.backend_buffer_get_alignment(tensor->buffer);
      edges.push_back({begin, 1, 0});
      edges.push_back({begin + (bytes + unit - 1) / unit * unit, -1, 0});
    }
  }
  std::ranges::sort(edges, {}, &Edge::address);

  std::span<std::byte> largest;
  uintptr_t start = 0;
  int unused = 0;
  int used = 0;
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    unused += edges[i].unused;
    used += edges[i].used;
    uintptr_t end = edges[i + 1].address;
    if (end == edges[i].address)
      continue;
    if (unused == 0 || used != 0) {
      start = 0;
      continue;
    }
    start = start ? start : runtime::alignUp(edges[i].address);
    if (end > start + largest.size())
      largest = {reinterpret_cast<std::byte *>(start), end - start};
  }
  return largest;
}

} // namespace moe::ggml
