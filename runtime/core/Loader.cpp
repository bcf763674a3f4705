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

Result<Device::Memory> Loader::load(const schema::Weight &weight,
                                    const TensorData &data) {
  auto memory = device.allocate(loadedBytes(weight));
  MOE_TRY(memory);
  MOE_TRY(loadInto(memory->get(), weight, data));
  return memory;
}

Status Loader::loadInto(std::byte *target, const schema::Weight &weight,
                        const TensorData &data) {
  if (const schema::Packing *packing = weight.packing())
    return pack(target, *packing, data);
  bool isInPlace = static_cast<const void *>(target) == data.data();
  return isInPlace ? Status() : copy(target, data);
}

Status Loader::pack(std::byte *target, const schema::Packing &packing,
                    const TensorData &data) {
  uint64_t slabBytes = data.size() / packing.slabs();
  uint64_t slabsPerPiece =
      std::clamp<uint64_t>(stagingBytes / slabBytes, 1, packing.slabs());
  auto staging = device.allocate(slabsPerPiece * slabBytes);
  MOE_TRY(staging);

  // A weight that grows in place must start at its end, or it would overwrite
  // slabs that are still to be read.
  bool backwards = static_cast<const void *>(target) == data.data() &&
                   packing.packed_slab_bytes() > slabBytes;
  for (uint64_t done = 0; done < packing.slabs(); done += slabsPerPiece) {
    uint64_t slabs = std::min(slabsPerPiece, packing.slabs() - done);
    uint64_t first = backwards ? packing.slabs() - done - slabs : done;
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
