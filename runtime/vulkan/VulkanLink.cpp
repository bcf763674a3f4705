// A command buffer has no second stream, so nothing is fetched ahead of a run.

#include "vulkan/VulkanLink.h"

#include "vulkan/Buffer.h"

using namespace moe;
using namespace moe::runtime;
using namespace moe::vulkan;

namespace {

class VulkanLink final : public Link {
public:
  explicit VulkanLink(std::shared_ptr<Gpu> gpu) : gpu(std::move(gpu)) {}

  Result<Mapped> allocate(uint64_t bytes) override {
    return share(Buffer::allocate(gpu, bytes, Buffer::Place::Host), bytes);
  }
  Status awaitZero(const void *, void *) override {
    return makeError("a command buffer cannot wait for the CPU's share");
  }

  Result<void *> beginRun(void *stream, bool) override { return stream; }
  Status join(void *) override { return {}; }
  Status endRun(void *) override { return {}; }

private:
  Result<Mapped> pinInPlace(const TensorData &data) override {
    MOE_TRY(PinnedBytes::checkRoom(data.size()));
    return share(Buffer::import(gpu, data.data(), data.size()), data.size());
  }

  static Result<Mapped> share(Buffer::Made made, uint64_t bytes) {
    MOE_TRY(made);
    auto owner =
        std::make_shared<std::pair<std::unique_ptr<Buffer>, PinnedBytes>>(
            std::move(*made), bytes);
    return Mapped{owner, owner->first->onHost, owner->first->onDevice};
  }

  std::shared_ptr<Gpu> gpu;
};

} // namespace

std::unique_ptr<Link> vulkan::openLink(std::shared_ptr<Gpu> gpu) {
  return std::make_unique<VulkanLink>(std::move(gpu));
}
