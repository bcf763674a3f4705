#include "vulkan/VulkanDevice.h"

#include "vulkan/Buffer.h"
#include "vulkan/Pipelines.h"
#include "vulkan/VulkanLink.h"

#include <bit>
#include <cstring>
#include <map>

using namespace moe;
using namespace moe::runtime;
using namespace moe::vulkan;

namespace {

constexpr uint64_t stagingBytes = 8 << 20;

class VulkanDevice final : public Device {
public:
  VulkanDevice(std::shared_ptr<Gpu> gpu, const schema::Executable &executable)
      : gpu(std::move(gpu)), executable(executable), pipelines(*this->gpu) {}

  Status open(const Target &target) {
    const auto &kernels = *executable.kernels();
    Result<Code> code = Code::read(
        {executable.code()->data(), executable.code()->size()}, kernels.size());
    MOE_TRY(code);
    for (uint32_t i = 0; i < kernels.size(); ++i)
      MOE_TRY(pipelines.add(code->modules[i], kernels[i]->name()->c_str(),
                            kernels[i]->threads(), target));
    MOE_TRY(
        pipelines.add(code->modules.back(), copyKernel, copyThreads, target));
    auto mapped = Buffer::allocate(gpu, stagingBytes, Buffer::Place::Host);
    MOE_TRY(mapped);
    staging = std::move(*mapped);
    uint64_t bytes = code->tables.size() * sizeof(uint32_t);
    Result<Memory> memory = allocate(bytes);
    MOE_TRY(memory);
    tables = std::move(*memory);
    return write(tables.get(), code->tables.data(), bytes);
  }

  std::string name() const override { return gpu->adapter.v10.deviceName; }
  bool isHost() const override { return false; }
  uint64_t operandAlignment() const override { return 16; }

  Result<Memory> allocate(uint64_t bytes) override {
    if (!bytes)
      return Memory(nullptr, {this});
    auto buffer = Buffer::allocate(gpu, bytes, Buffer::Place::Device);
    MOE_TRY(buffer);
    std::byte *address = (*buffer)->onDevice;
    buffers[address] = std::move(*buffer);
    return Memory(address, {this});
  }

  uint64_t largestAllocation() const override { return Buffer::largest(*gpu); }
  void release(void *memory) override { buffers.erase(memory); }

  Result<std::unique_ptr<Link>> openLink() override {
    return vulkan::openLink(gpu);
  }

  Status write(void *memory, const void *host, uint64_t bytes) override {
    return inPieces(bytes, [&](uint64_t first, uint64_t count) {
      std::memcpy(staging->onHost, advance(host, first), count);
      return copyPiece(advance(memory, first), staging->onDevice, count);
    });
  }

  Status read(void *host, const void *memory, uint64_t bytes) override {
    return inPieces(bytes, [&](uint64_t first, uint64_t count) -> Status {
      MOE_TRY(copyPiece(staging->onDevice, advance(memory, first), count));
      std::memcpy(advance(host, first), staging->onHost, count);
      return {};
    });
  }

  Status copy(void *target, const void *source, uint64_t bytes) override {
    return inPieces(bytes, [&](uint64_t first, uint64_t count) {
      return copyPiece(advance(target, first), advance(source, first), count);
    });
  }

  Status synchronize() override { return gpu->finish(); }

  Status launch(const KernelCall &call, void *stream) override {
    Parameters parameters{call.tokens, call.blocks,
                          std::bit_cast<uint64_t>(tables.get())};
    std::ranges::transform(call.operands, parameters.operands.begin(),
                           std::bit_cast<uint64_t, void *>);
    auto record = [&](VkCommandBuffer commands) {
      pipelines.record(commands, call.kernel, parameters);
    };
    if (!stream)
      return gpu->enqueue(record);
    MOE_TRY(gpu->checkAlive());
    record(static_cast<VkCommandBuffer>(stream));
    return {};
  }

private:
  static std::byte *advance(const void *address, uint64_t bytes) {
    return static_cast<std::byte *>(const_cast<void *>(address)) + bytes;
  }

  template <typename Move>
  Status inPieces(uint64_t bytes, Move move) {
    MOE_TRY(bytes ? gpu->checkAlive() : synchronize());
    for (uint64_t first = 0; first < bytes; first += stagingBytes)
      MOE_TRY(move(first, std::min(stagingBytes, bytes - first)));
    return {};
  }

  Status copyPiece(void *target, void *source, uint64_t bytes) {
    std::array operands = {source, target};
    uint32_t blocks =
        (bytes - 1) / (uint64_t{copyThreads} * copiedPerThread) + 1;
    MOE_TRY(
        launch({executable.kernels()->size(), blocks, int32_t(bytes), operands},
               nullptr));
    return synchronize();
  }

  std::shared_ptr<Gpu> gpu;
  const schema::Executable &executable;
  Pipelines pipelines;
  std::map<void *, std::unique_ptr<Buffer>> buffers;
  std::unique_ptr<Buffer> staging;
  Memory tables;
};

} // namespace

Result<std::unique_ptr<Device>>
vulkan::openDevice(const schema::Executable &executable,
                   const moe_context_options &options) {
  Result<const Target *> target =
      findTarget(executable.target()->string_view());
  if (!target)
    return makeError("target ", executable.target()->str(),
                     " is unknown; update moec");
  Result<std::shared_ptr<Gpu>> gpu = Gpu::open(options);
  MOE_TRY(gpu);
  if (Status runs = (*gpu)->adapter.checkRuns(**target); !runs)
    return makeError(runs.error().message, "; compile with --target ",
                     (*(*gpu)->adapter.findBestTarget())->name);
  auto device = std::make_unique<VulkanDevice>(*gpu, executable);
  MOE_TRY(device->open(**target));
  return std::unique_ptr<Device>(std::move(device));
}
