#include "cpu/CpuDevice.h"

#include "core/Fork.h"
#include "cpu/SharedObject.h"
#include "cpu/ThreadPool.h"
#include "moe/Target/HostCpu.h"

#include <cstdlib>
#include <cstring>
#include <sys/mman.h>

using namespace moe;
using namespace moe::runtime;

namespace {

constexpr uint64_t hugePageBytes = 2 << 20;

using KernelFunction = void (*)(void *const *operands, int32_t tokens,
                                int32_t block, int32_t blocks);

class CpuDevice final : public Device {
public:
  explicit CpuDevice(const moe_context_options &options)
      : parallelFor(options.parallel_for),
        parallelForData(options.parallel_for_data) {
    if (!parallelFor)
      pool = std::make_unique<cpu::ThreadPool>(options.threads);
  }

  ~CpuDevice() override {
    if (poolGeneration != forkGeneration)
      abandonPool();
  }

  Status load(const schema::Executable &executable) {
    if (executable.kernels()->size() == 0)
      return {};
    MOE_TRY(code.load({executable.code()->data(), executable.code()->size()}));
    for (const schema::Kernel *kernel : *executable.kernels()) {
      void *symbol = code.find(kernel->name()->c_str());
      if (!symbol)
        return makeError("the artifact's code lacks kernel ",
                         kernel->name()->str());
      kernels.push_back(reinterpret_cast<KernelFunction>(symbol));
    }
    return {};
  }

  std::string name() const override {
    return pool ? "CPU, threads: " + std::to_string(pool->size()) : "CPU";
  }
  bool isHost() const override { return true; }
  uint64_t operandAlignment() const override { return 4; }

  Result<Memory> allocate(uint64_t bytes) override {
    void *memory = nullptr;
    bool isHuge = bytes >= hugePageBytes;
    uint64_t alignment = isHuge ? hugePageBytes : allocationAlignment;
    if (bytes && posix_memalign(&memory, alignment, bytes) != 0)
      return makeError("cannot allocate ", bytes, " bytes: out of memory");
    // Only advice: with small pages, streaming weights keeps missing the TLB.
    if (isHuge)
      madvise(memory, bytes, MADV_HUGEPAGE);
    return Memory(static_cast<std::byte *>(memory), {this});
  }
  void release(void *memory) override { std::free(memory); }

  Status write(void *memory, const void *host, uint64_t bytes) override {
    if (bytes)
      std::memcpy(memory, host, bytes);
    return {};
  }
  Status read(void *host, const void *memory, uint64_t bytes) override {
    return write(host, memory, bytes);
  }
  Status synchronize() override { return {}; }

  Status launch(const KernelCall &call, void *stream) override {
    struct Task {
      KernelFunction function;
      const KernelCall &call;
    } task{kernels[call.kernel], call};
    auto runBlock = [](void *data, int32_t block) {
      auto &[function, call] = *static_cast<Task *>(data);
      function(call.operands.data(), call.tokens, block, call.blocks);
    };
    if (call.blocks == 1)
      runBlock(&task, 0);
    else if (pool)
      ownPool().run(call.blocks, runBlock, &task);
    else
      parallelFor(parallelForData, call.blocks, runBlock, &task);
    return {};
  }

private:
  /// In a forked child the workers are gone, so they cannot be stopped.
  void abandonPool() { std::ignore = pool.release(); }

  cpu::ThreadPool &ownPool() {
    if (poolGeneration != forkGeneration) {
      auto fresh = std::make_unique<cpu::ThreadPool>(pool->size());
      abandonPool();
      pool = std::move(fresh);
      poolGeneration = forkGeneration;
    }
    return *pool;
  }

  cpu::SharedObject code;
  std::vector<KernelFunction> kernels;
  moe_parallel_for parallelFor;
  void *parallelForData;
  std::unique_ptr<cpu::ThreadPool> pool;
  unsigned poolGeneration = forkGeneration;
};

} // namespace

Result<std::unique_ptr<Device>>
cpu::openDevice(const schema::Executable &executable,
                const moe_context_options &options) {
  if (const auto *features = executable.features())
    for (const flatbuffers::String *feature : *features)
      if (!hostCpuHas(feature->string_view()))
        return makeError("the artifact needs a CPU with ", feature->str(),
                         "; compile the model on this machine");
  auto device = std::make_unique<CpuDevice>(options);
  MOE_TRY(device->load(executable));
  return std::unique_ptr<Device>(std::move(device));
}
