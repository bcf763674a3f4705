// One of ggml-vulkan's devices. Its tensors' pointers are only offsets in their
// buffers, and a graph becomes a few long command buffers.

#ifndef MOE_LLAMA_CPP_VULKAN_VULKANGPU_H
#define MOE_LLAMA_CPP_VULKAN_VULKANGPU_H

#include "../Nodes.h"
#include "moe/Target/Target.h"
#include "moe/moert.h"

namespace moe::ggml {

inline bool isVulkan(Device *device) {
  return std::string_view(api.backend_dev_name(device)).starts_with("Vulkan");
}

class VulkanGpu {
public:
  /// Once for a device's usual type of buffer. Unless moec cannot run there, it
  /// learns the buffers' addresses from then on, and aligns their tensors.
  static void hook(BufferType *type);
  static Result<const VulkanGpu *> of(BufferType *type);

  /// A node that does nothing but show where ggml is in its command buffer.
  Tensor *makeMarker(const Nodes &nodes) const;
  /// Whether markers show in this ggml.
  Status tryMarker(Backend *backend) const;
  /// A tensor cannot move out of its buffer, so experts are given the room that
  /// their repacked form will take.
  uint64_t findRoomFor(const Tensor *experts, Device *device) const;

  moe_vulkan_device handles;
  const Target *target;
  Buffer *markers;
};

/// Where kernels find what ggml has at `data` in `buffer`. Other back ends'
/// pointers are addresses already.
std::byte *addressOf(Buffer *buffer, void *data);
inline std::byte *addressOf(const Tensor *tensor) {
  return addressOf(tensor->buffer, tensor->data);
}
/// The reverse, for an address on the device that `neighbour` is on.
void placeAt(Tensor *tensor, std::byte *address, Buffer *neighbour);

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_VULKAN_VULKANGPU_H
