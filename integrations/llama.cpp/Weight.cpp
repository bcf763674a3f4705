#include "Weight.h"

#include <sys/mman.h>
#include <unistd.h>

namespace moe::ggml {

Status Weight::packForm(const Form &form, const void *source, bool isOnDevice,
                        std::byte *packed, moe_context *context) {
  moe_tensor loaded = form.description;
  loaded.data = source;
  moe_pack_args args{.size = sizeof(args),
                     .source_on_device = isOnDevice,
                     .position = form.position,
                     .source = &loaded,
                     .packed = packed,
                     .packed_bytes = form.packedBytes};
  addresses[form.position] = packed;
  return toStatus(moe_weight_pack(context, &args));
}

Status Weight::packInPlace(std::span<const Form> forms, moe_context *context) {
  uint64_t needed = 0;
  for (const Form &form : forms)
    needed += form.packedBytes;
  if (needed > api.backend_buft_get_alloc_size(
                   api.backend_buffer_get_type(tensor->buffer), tensor))
    return makeError("the repacked experts need more room than was set aside");
  Result<Original> found = Original::of(tensor);
  MOE_TRY(found);
  original = *found;

  auto *place = static_cast<std::byte *>(tensor->data);
  if (forms.size() == 1)
    return packForm(forms[0], place, true, place, context);
  // The first form overwrites what the second is made of.
  Result<std::span<const uint8_t>> stored = original.read();
  MOE_TRY(stored);
  for (const Form &form : forms) {
    MOE_TRY(packForm(form, stored->data(), false, place, context));
    place += form.packedBytes;
  }
  original.releasePages();
  return {};
}

Status Weight::packBeside(std::span<const Form> forms, Device *device,
                          moe_context *context) {
  for (const Form &form : forms) {
    if (!form.packedBytes) {
      addresses[form.position] = tensor->data;
      continue;
    }
    Result<Memory> copy = Memory::allocate(device, form.packedBytes);
    MOE_TRY(copy);
    copies.push_back(std::move(*copy));
    MOE_TRY(packForm(form, tensor->data, true, copies.back().data(), context));
  }
  return {};
}

Status Weight::dropLoadedPages() {
  if (!isMappedFromFile(tensor->data)) {
    Result<Original> found = Original::of(tensor);
    MOE_TRY(found);
    original = *found;
  }
  size_t page = getpagesize();
  auto *data = static_cast<std::byte *>(tensor->data);
  size_t head = -reinterpret_cast<uintptr_t>(data) % page;
  size_t size = api.nbytes(tensor);
  if (size > head &&
      madvise(data + head, (size - head) / page * page, MADV_DONTNEED) != 0)
    return makeError("the experts are locked in memory, so repacking would "
                     "double them");
  // Anyone may read host memory without asking, so the address stays good.
  if (original) {
    Result<std::span<const uint8_t>> stored = original.read();
    MOE_TRY(stored);
    home = std::exchange(tensor->data, const_cast<uint8_t *>(stored->data()));
  }
  return {};
}

Status Weight::pack(const Program &wanted, std::span<const Form> forms,
                    Device *device, moe_context *context) {
  program = &wanted;
  // A router is small, and stays as it is beside any repacked form.
  if (!isExpertMatrix(tensor))
    return packBeside(forms, device, context);
  for (const Form &form : forms)
    if (!form.packedBytes)
      return makeError("the kernels read the experts in two layouts");
  if (api.backend_dev_type(device) != CpuDevice)
    return packInPlace(forms, context);
  MOE_TRY(packBeside(forms, device, context));
  return dropLoadedPages();
}

Status Weight::restore(decltype(Buffer::write) write) {
  if (original) {
    Result<std::span<const uint8_t>> stored = original.read();
    MOE_TRY(stored);
    if (home)
      tensor->data = home;
    write(tensor->buffer, tensor, stored->data(), 0, stored->size());
    original.releasePages();
    // ggml's GPU kernels read past the last row, and expect zeros there.
    size_t room = api.backend_buft_get_alloc_size(
        api.backend_buffer_get_type(tensor->buffer), tensor);
    std::vector<uint8_t> zeros(room - stored->size());
    if (!zeros.empty())
      write(tensor->buffer, tensor, zeros.data(), stored->size(), zeros.size());
  }
  *this = Weight(tensor);
  return {};
}

} // namespace moe::ggml
