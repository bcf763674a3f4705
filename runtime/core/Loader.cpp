#include "core/Loader.h"

#include <algorithm>
#include <array>

using namespace moe;
using namespace moe::runtime;

/// Bounds what a weight takes beside its final form, on the host and the
/// device.
constexpr uint64_t stagingBytes = 32 << 20;
/// What ggml gives its tensors.
constexpr uint64_t packedAlignment = 32;

Status runtime::checkWeightAddress(const Device &device,
                                   const schema::Weight &weight,
                                   std::string_view name, const void *address) {
  if (!address)
    return makeError("the memory for weight ", name, " is null");
  uint64_t alignment =
      weight.packing() ? packedAlignment : device.operandAlignment();
  if (reinterpret_cast<uintptr_t>(address) % alignment)
    return makeError("the memory for weight ", name, " is not aligned to ",
                     alignment, " bytes");
  return {};
}

static Result<std::byte *> allocateFor(std::vector<Device::Memory> &owner,
                                       Device &device, uint64_t bytes) {
  auto memory = device.allocate(bytes);
  MOE_TRY(memory);
  return owner.emplace_back(std::move(*memory)).get();
}

Result<const void *>
runtime::tabulateSlabs(Device &device, const schema::Packing &packing,
                       std::span<const void *const> pieces,
                       uint64_t slabsPerPiece,
                       std::vector<Device::Memory> &owner) {
  std::vector<uint64_t> distances(packing.slabs());
  uint64_t bytes = distances.size() * sizeof(uint64_t);
  Result<std::byte *> table = allocateFor(owner, device, bytes);
  MOE_TRY(table);
  for (uint64_t slab = 0; slab < distances.size(); ++slab)
    distances[slab] =
        reinterpret_cast<uintptr_t>(pieces[slab / slabsPerPiece]) +
        slab % slabsPerPiece * packing.packed_slab_bytes() -
        reinterpret_cast<uintptr_t>(*table);
  MOE_TRY(device.write(*table, distances.data(), bytes));
  return static_cast<const void *>(*table);
}

Result<const void *> Loader::scatter(const schema::Packing &packing,
                                     const TensorData &data,
                                     std::vector<Device::Memory> &owner) {
  uint64_t slabBytes = data.size() / packing.slabs();
  uint64_t slabsPerPiece = std::clamp<uint64_t>(device.largestAllocation() /
                                                    packing.packed_slab_bytes(),
                                                1, packing.slabs());
  std::vector<const void *> pieces;
  for (uint64_t first = 0; first < packing.slabs(); first += slabsPerPiece) {
    uint64_t slabs = std::min(slabsPerPiece, packing.slabs() - first);
    auto piece =
        allocateFor(owner, device, slabs * packing.packed_slab_bytes());
    MOE_TRY(piece);
    MOE_TRY(pack(*piece, packing, slabs,
                 data.slice(first * slabBytes, slabs * slabBytes)));
    pieces.push_back(*piece);
  }
  return tabulateSlabs(device, packing, pieces, slabsPerPiece, owner);
}

Result<const void *> Loader::load(const schema::Weight &weight,
                                  const TensorData &data,
                                  std::vector<Device::Memory> &owner) {
  if (weight.packing() && weight.packing()->scattered())
    return scatter(*weight.packing(), data, owner);
  Result<std::byte *> memory = allocateFor(owner, device, loadedBytes(weight));
  MOE_TRY(memory);
  MOE_TRY(loadInto(*memory, weight, data));
  return static_cast<const void *>(*memory);
}

Status Loader::loadInto(std::byte *target, const schema::Weight &weight,
                        const TensorData &data) {
  if (const schema::Packing *packing = weight.packing())
    return pack(target, *packing, packing->slabs(), data);
  bool isInPlace = static_cast<const void *>(target) == data.data();
  return isInPlace ? Status() : copy(target, data);
}

Status Loader::pack(std::byte *target, const schema::Packing &packing,
                    uint64_t allSlabs, const TensorData &data) {
  uint64_t slabBytes = data.size() / allSlabs;
  uint64_t slabsPerPiece =
      std::clamp<uint64_t>(stagingBytes / slabBytes, 1, allSlabs);
  auto staging = device.allocate(slabsPerPiece * slabBytes);
  MOE_TRY(staging);

  // A weight that grows in place must start at its end, or it would overwrite
  // slabs that are still to be read.
  bool backwards = static_cast<const void *>(target) == data.data() &&
                   packing.packed_slab_bytes() > slabBytes;
  for (uint64_t done = 0; done < allSlabs; done += slabsPerPiece) {
    uint64_t slabs = std::min(slabsPerPiece, allSlabs - done);
    uint64_t first = backwards ? allSlabs - done - slabs : done;
    MOE_TRY(
        copy(staging->get(), data.slice(first * slabBytes, slabs * slabBytes)));
    std::array<void *, 2> operands = {
        staging->get(), target + first * packing.packed_slab_bytes()};
    if (uint32_t blocks = evaluate(*packing.grid(), slabs))
      MOE_TRY(device.launch(
          {packing.kernel(), blocks, int32_t(slabs), operands}, nullptr));
  }
  return device.synchronize();
}

Status Loader::copy(std::byte *target, const TensorData &data) {
  for (uint64_t first = 0; first < data.size(); first += stagingBytes) {
    report(doneBytes);
    uint64_t bytes = std::min(stagingBytes, data.size() - first);
    Result<const uint8_t *> piece = data.read(first, bytes, scratch);
    MOE_TRY(piece);
    MOE_TRY(source == Source::Host
                ? device.write(target + first, *piece, bytes)
                : device.copy(target + first, *piece, bytes));
    doneBytes += bytes;
  }
  return {};
}

void Loader::report(uint64_t bytes) const {
  if (context.progress)
    context.progress(context.progressData, bytes, totalBytes);
}
