#include "Weight.h"

#include "Vulkan/VulkanGpu.h"
#include "core/Device.h"
#include "moe/Support/MappedFile.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace moe::ggml {

uint64_t sumPackedBytes(std::span<const Form> forms) {
  uint64_t bytes = 0;
  for (const Form &form : forms)
    bytes = runtime::alignUp(bytes) + form.packedBytes;
  return bytes;
}

void Weight::moveTo(Memory memory) {
  own = std::move(memory);
  tensor->data = own.data();
}

Status Weight::defer(const uint8_t *loaded) {
  Result<Original> found =
      Original::choose(candidates, [&](auto piece, size_t offset) {
        std::copy_n(loaded + offset, piece.size(), piece.data());
      });
  MOE_TRY(found);
  original = *found;
  displaced = true;
  return {};
}

Status Weight::findOriginal() {
  if (!original) {
    Result<Original> found =
        Original::choose(candidates, [&](auto piece, size_t offset) {
          api.backend_tensor_get(tensor, piece.data(), offset, piece.size());
        });
    MOE_TRY(found);
    original = *found;
  }
  MOE_TRY(original.read());
  return {};
}

uint64_t Weight::getStockBytes() const {
  return api.backend_buft_get_alloc_size(
      api.backend_buffer_get_type(tensor->buffer), tensor);
}

Status Weight::packForms(std::span<const Form> forms, const void *source,
                         bool isOnDevice, void *target, moe_context *context) {
  uint64_t offset = 0;
  for (const Form &form : forms) {
    if (!form.packedBytes) {
      addresses[form.position] = addressOf(tensor);
      continue;
    }
    moe_tensor loaded = form.description;
    loaded.data = source;
    moe_pack_args args{.size = sizeof(args),
                       .source_on_device = isOnDevice,
                       .position = form.position,
                       .source = &loaded,
                       .packed = static_cast<std::byte *>(target) + offset,
                       .packed_bytes = form.packedBytes};
    MOE_TRY(toStatus(moe_weight_pack(context, &args)));
    addresses[form.position] = args.packed;
    offset = runtime::alignUp(offset + form.packedBytes);
  }
  return {};
}

Status Weight::packBeside(std::span<const Form> forms, const void *source,
                          moe_context *context) {
  Result<Memory> memory =
      Memory::allocate(program->device, sumPackedBytes(forms));
  MOE_TRY(memory);
  copy = std::move(*memory);
  return packForms(forms, source, true, copy.data(), context);
}

Status Weight::packOnGpu(std::span<const Form> forms, moe_context *context) {
  MOE_TRY(findOriginal());
  if (uint64_t bytes = sumPackedBytes(forms);
      bytes > std::max(room, getStockBytes())) {
    if (!own || !canSpare(program->device, bytes))
      return makeError(noRoomOnGpu);
    MOE_TRY(packBeside(forms, tensor->data, context));
    moveTo(std::exchange(copy, {}));
    grownOn = program->device;
    displaced = true;
    return {};
  }
  if (forms.size() == 1) {
    displaced = true;
    return packForms(forms, addressOf(tensor), true, addressOf(tensor),
                     context);
  }
  // The first form overwrites what the second is made of.
  Result<std::span<const uint8_t>> stored = original.read();
  MOE_TRY(stored);
  displaced = true;
  return packForms(forms, stored->data(), false, addressOf(tensor), context);
}

/// Fails for pages that are locked.
static bool dropPages(void *data, size_t bytes) {
  size_t page = getpagesize();
  size_t head = -reinterpret_cast<uintptr_t>(data) % page;
  return bytes <= head ||
         madvise(static_cast<std::byte *>(data) + head,
                 (bytes - head) / page * page, MADV_DONTNEED) == 0;
}

Status Weight::packOnCpu(std::span<const Form> forms, moe_context *context) {
  // Such a view's contents outlast its pages.
  std::optional<FileMapping> view = findFileMapping(tensor->data);
  bool isMapped = view && view->isShared && !view->isWritable;
  bool isHost = api.backend_buffer_is_host(tensor->buffer);
  const uint8_t *stored = nullptr;
  if (!isMapped) {
    MOE_TRY(findOriginal());
    Result<std::span<const uint8_t>> bytes = original.read();
    MOE_TRY(bytes);
    stored = bytes->data();
  }
  MOE_TRY(packBeside(forms, isHost ? tensor->data : stored, context));
  displaced = !isMapped;
  if (!dropPages(tensor->data, api.nbytes(tensor)))
    return makeError("the experts are locked in memory, so repacking would "
                     "double them");
  // Anyone may read host memory without asking, so the address stays good.
  if (isHost && !isMapped)
    home = std::exchange(tensor->data, const_cast<uint8_t *>(stored));
  return {};
}

Status Weight::pack(std::shared_ptr<const Program> wanted,
                    std::span<const Form> forms, moe_context *context) {
  program = std::move(wanted);
  // A router is small, and stays as it is beside any repacked form.
  if (!isExpertMatrix(tensor))
    return packBeside(forms, addressOf(tensor), context);
  if (!std::ranges::all_of(forms, &Form::packedBytes))
    return makeError("the kernels read the experts in two layouts");
  Status status = isGpu(program->device) ? packOnGpu(forms, context)
                                         : packOnCpu(forms, context);
  if (original)
    original.releasePages();
  return status;
}

Status Weight::restore(decltype(Buffer::write) write, bool mayMove) {
  Result<std::span<const uint8_t>> stored;
  if (displaced)
    stored = original.read();
  MOE_TRY(stored);
  program = nullptr;
  addresses.clear();
  copy = {};
  if (!displaced)
    return {};

  if (home)
    tensor->data = std::exchange(home, nullptr);
  if (grownOn && mayMove) {
    moveTo({});
    Result<Memory> memory = Memory::allocate(grownOn, getStockBytes());
    MOE_TRY(memory);
    moveTo(std::move(*memory));
  }
  write(tensor->buffer, tensor, stored->data(), 0, stored->size());
  original.releasePages();
  // ggml's GPU kernels read past the last row, and expect zeros there.
  if (tensor->buffer->read) {
    std::vector<uint8_t> zeros(getStockBytes() - stored->size());
    if (!zeros.empty())
      write(tensor->buffer, tensor, zeros.data(), stored->size(), zeros.size());
  }
  grownOn = nullptr;
  displaced = false;
  return {};
}

} // namespace moe::ggml
