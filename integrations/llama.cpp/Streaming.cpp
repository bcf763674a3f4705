#include "Streaming.h"

#include "StandIn.h"
#include "core/Device.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace moe::ggml {

/// ggml's kernels read up to 512 elements past the last row, and expect zeros.
constexpr size_t paddingBytes = 2048;

bool StreamedProduct::isNeeded(const Tensor *node) {
  return StandIn::of(node->sources[0]) && multipliesExperts(node) &&
         !api.is_empty(node);
}

static int64_t countPairs(const Tensor *node) {
  return node->extents[1] * node->extents[2];
}

/// The ids come first.
static uint64_t getIdsBytes(const Tensor *node) {
  return runtime::alignUp(countPairs(node) * sizeof(int32_t));
}

uint64_t StreamedProduct::getStagingBytes(const Tensor *node) {
  const Tensor *experts = node->sources[0];
  return getIdsBytes(node) +
         std::min(countPairs(node), experts->extents[2]) * experts->strides[2] +
         paddingBytes;
}

Tensor *StreamedProduct::stage(Backend *backend, const Backend &stock,
                               std::byte *staging) {
  const Tensor *experts = node->sources[0];
  const Tensor *given = node->sources[2];
  std::vector<std::byte> stored(api.nbytes(given));
  stock.read(backend, given, stored.data(), 0, stored.size());
  api.backend_synchronize(backend);

  ids = {given->type, experts->buffer, given->extents};
  ids.strides = {sizeof(int32_t), sizeof(int32_t) * given->extents[0]};
  ids.strides[2] = ids.strides[3] = sizeof(int32_t) * countPairs(node);
  ids.data = staging;
  matrices = *experts;
  matrices.extra = nullptr;
  matrices.data = staging + getIdsBytes(node);

  size_t expertBytes = experts->strides[2];
  std::map<int32_t, int32_t> places;
  std::vector<int32_t> renumbered;
  for (int64_t pair = 0; pair < countPairs(node); ++pair) {
    int32_t id = 0;
    std::memcpy(&id,
                &stored[pair / given->extents[0] * given->strides[1] +
                        pair % given->extents[0] * given->strides[0]],
                sizeof id);
    id = std::clamp<int32_t>(id, 0, experts->extents[2] - 1);
    auto [place, isNew] = places.try_emplace(id, places.size());
    renumbered.push_back(place->second);
    if (isNew)
      stock.write(backend, &matrices,
                  static_cast<std::byte *>(experts->data) + id * expertBytes,
                  place->second * expertBytes, expertBytes);
  }
  static constexpr std::array<std::byte, paddingBytes> zeros{};
  stock.write(backend, &matrices, zeros.data(), places.size() * expertBytes,
              zeros.size());
  stock.write(backend, &ids, renumbered.data(), 0, api.nbytes(&ids));
  api.backend_synchronize(backend);

  matrices.extents[2] = places.size();
  matrices.strides[3] = places.size() * expertBytes;
  product = *node;
  product.sources[0] = &matrices;
  product.sources[2] = &ids;
  return &product;
}

} // namespace moe::ggml
