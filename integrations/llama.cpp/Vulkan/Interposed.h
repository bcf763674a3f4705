// ggml-vulkan shows its device, its addresses and its command buffers to
// nobody. But it finds Vulkan's functions through vkGetInstanceProcAddr, which
// a preloaded library can answer.

#ifndef MOE_LLAMA_CPP_VULKAN_INTERPOSED_H
#define MOE_LLAMA_CPP_VULKAN_INTERPOSED_H

#include "moe/Support/Result.h"
#include "moe/moert.h"

#include <array>
#include <functional>

namespace moe::ggml::interposed {

struct Allocation {
  /// A `VkDevice`.
  void *device = nullptr;
  std::byte *address = nullptr;
};
/// The one that ggml has made on this thread since the last call, if any.
Allocation takeAllocation();

/// Or why moec's kernels cannot run on it. Submitting through its functions is
/// safe beside ggml.
Result<moe_vulkan_device> describeDevice(void *device);

/// ggml passes the two floats of an ARANGE node to its shader. These make a
/// node a marker, and no model has them.
constexpr std::array<uint32_t, 2> markerBits = {0x6d6f6563, 0x6b72616d};

/// While it lives, this thread calls `record` with ggml's command buffer in
/// place of each marker's dispatch.
class AtMarkers {
public:
  explicit AtMarkers(std::function<void(void *)> record);
  AtMarkers(const AtMarkers &) = delete;
  ~AtMarkers();

  const std::function<void(void *)> record;
  size_t count = 0;
};

} // namespace moe::ggml::interposed

#endif // MOE_LLAMA_CPP_VULKAN_INTERPOSED_H
