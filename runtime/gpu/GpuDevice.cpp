#include "gpu/GpuDevice.h"

#include "gpu/Card.h"
#include "gpu/GpuLink.h"
#include "moe/Artifact/Ptx.h"

#include <algorithm>
#include <array>

using namespace moe;
using namespace moe::gpu;
using namespace moe::runtime;

namespace {

class GpuDevice final : public Device {
public:
  GpuDevice(const Driver &driver, const schema::Executable &executable)
      : driver(driver), executable(executable), card(driver) {}

  ~GpuDevice() override { unload(); }

  Status open(int ordinal) {
    MOE_TRY(card.open(ordinal));
    MOE_TRY(driver.check(
        driver.countMultiprocessors(&multiprocessors, card.device()),
        "query the GPU"));
    MOE_TRY(
        driver.check(driver.deviceGetName(deviceName.data(),
                                          deviceName.size() - 1, card.device()),
                     "query the GPU"));
    return executable.kernels()->size() ? loadKernels() : Status();
  }

  std::string name() const override { return deviceName.data(); }
  bool isHost() const override { return false; }
  uint64_t operandAlignment() const override { return 16; }

  Result<Memory> allocate(uint64_t bytes) override {
    void *address = nullptr;
    if (bytes)
      MOE_TRY(
          driver.check(card.call(driver.memAlloc, &address, bytes), "allocate ",
                       (std::to_string(bytes) + " bytes on the GPU").c_str()));
    return Memory(static_cast<std::byte *>(address), {this});
  }

  void release(void *memory) override { card.call(driver.memFree, memory); }

  Result<std::unique_ptr<Link>> openLink() override {
    return gpu::openLink(driver, card.ordinal());
  }

  Status write(void *memory, const void *host, uint64_t bytes) override {
    if (bytes)
      MOE_TRY(driver.check(card.call(driver.memcpyHtoD, memory, host, bytes),
                           "copy to the GPU"));
    // A copy from pageable memory may return before its last part arrives.
    return synchronize();
  }

  Status read(void *host, const void *memory, uint64_t bytes) override {
    MOE_TRY(synchronize());
    if (bytes == 0)
      return {};
    return driver.check(card.call(driver.memcpyDtoH, host, memory, bytes),
                        "copy from the GPU");
  }

  Status copy(void *target, const void *source, uint64_t bytes) override {
    MOE_TRY(driver.check(card.call(driver.memcpyDtoD, target, source, bytes),
                         "copy within the GPU"));
    return synchronize();
  }

  Status synchronize() override {
    return driver.check(card.call(driver.streamSynchronize, nullptr),
                        "finish the work on the GPU");
  }

  Status launch(const KernelCall &call, void *stream) override {
    const schema::Kernel &kernel = *executable.kernels()->Get(call.kernel);
    int32_t tokens = call.tokens;
    std::array<void *, maxOperands + 1> parameters;
    for (size_t i = 0; i < call.operands.size(); ++i)
      parameters[i] = &call.operands[i];
    parameters[call.operands.size()] = &tokens;

    unsigned blocks = call.blocks;
    if (kernel.persistent())
      blocks = std::min<unsigned>(blocks, multiprocessors *
                                              (kernel.is_paired() ? 2 : 1));
    Launch launch{functions[call.kernel],
                  blocks,
                  kernel.threads(),
                  kernel.shared_bytes(),
                  kernel.awaits_predecessor(),
                  static_cast<Stream *>(stream),
                  parameters.data(),
                  kernel.tensor_maps(),
                  tokens};
    return driver.check(card.call([&] { return driver.launch(launch); }),
                        "launch ", kernel.name()->c_str());
  }

private:
  void unload() {
    if (module)
      card.call(driver.moduleUnload, module);
    module = nullptr;
    functions.clear();
  }

  /// A driver that loads lazily may refuse the code only at its first kernel.
  Status loadModule(std::string code) {
    image = std::move(code);
    Module *loaded = nullptr;
    MOE_TRY(
        driver.check(card.call(driver.moduleLoadData, &loaded, image.c_str()),
                     "load the artifact's GPU code"));
    module = loaded;
    for (const schema::Kernel *kernel : *executable.kernels()) {
      const char *name = kernel->name()->c_str();
      MOE_TRY(driver.check(card.call(driver.moduleGetFunction,
                                     &functions.emplace_back(), module, name),
                           "find kernel ", name));
    }
    return {};
  }

  Status loadKernels() {
    Status loaded =
        loadModule({executable.code()->begin(), executable.code()->end()});
    if (!loaded && executable.ptx()) {
      unload();
      Result<std::string> ptx = readKeptPtx(executable);
      MOE_TRY(ptx);
      loaded = loadModule(std::move(*ptx));
    }
    MOE_TRY(loaded);
    for (uint32_t i = 0; i < functions.size(); ++i) {
      const schema::Kernel &kernel = *executable.kernels()->Get(i);
      if (kernel.shared_bytes())
        MOE_TRY(driver.check(card.call([&] {
          return driver.allowSharedBytes(functions[i], kernel.shared_bytes());
        }),
                             "reserve shared memory for ",
                             kernel.name()->c_str()));
    }
    return {};
  }

  const Driver &driver;
  const schema::Executable &executable;
  Card card;
  std::array<char, 256> deviceName{};
  int multiprocessors = 0;
  /// Aligned for an ELF file, and ends in the zero that PTX needs. HIP reads it
  /// again after loading it.
  std::string image;
  Module *module = nullptr;
  std::vector<Function *> functions;
};

} // namespace

Result<std::unique_ptr<Device>>
gpu::openDevice(const schema::Executable &executable, moe_device kind,
                int ordinal) {
  Result<const Driver *> driver = Driver::get(kind);
  MOE_TRY(driver);
  auto device = std::make_unique<GpuDevice>(**driver, executable);
  MOE_TRY(device->open(ordinal));
  return std::unique_ptr<Device>(std::move(device));
}
