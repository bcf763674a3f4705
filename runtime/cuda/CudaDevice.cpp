#include "cuda/CudaDevice.h"

#include "cuda/PrimaryContext.h"
#include "moe/Runtime/GpuTarget.h"

#include <algorithm>
#include <array>

using namespace moe;
using namespace moe::cuda;
using namespace moe::runtime;

namespace {

Address toAddress(const void *memory) {
  return reinterpret_cast<Address>(memory);
}

class CudaDevice final : public Device {
public:
  CudaDevice(const Api &api, const schema::Executable &executable)
      : api(api), executable(executable), context(api) {}

  ~CudaDevice() override {
    if (module)
      context.call(api.moduleUnload, module);
  }

  Status open(int ordinal) {
    MOE_TRY(context.retain(ordinal));
    MOE_TRY(api.check(api.deviceGetAttribute(&multiprocessors,
                                             multiprocessorCountAttribute,
                                             context.device()),
                      "query the GPU"));
    MOE_TRY(
        api.check(api.deviceGetName(deviceName.data(), deviceName.size() - 1,
                                    context.device()),
                  "query the GPU"));
    return executable.kernels()->size() ? loadKernels() : Status();
  }

  std::string name() const override { return deviceName.data(); }
  bool isHost() const override { return false; }
  uint64_t operandAlignment() const override { return 16; }

  Result<Memory> allocate(uint64_t bytes) override {
    Address address = 0;
    if (bytes)
      MOE_TRY(api.check(context.call(api.memAlloc, &address, bytes),
                        "allocate ",
                        (std::to_string(bytes) + " bytes on the GPU").c_str()));
    return Memory(reinterpret_cast<std::byte *>(address), {this});
  }

  void release(void *memory) override {
    context.call(api.memFree, toAddress(memory));
  }

  Status write(void *memory, const void *host, uint64_t bytes) override {
    if (bytes)
      MOE_TRY(api.check(
          context.call(api.memcpyHtoD, toAddress(memory), host, bytes),
          "copy to the GPU"));
    // A copy from pageable memory may return before its last part arrives.
    return synchronize();
  }

  Status read(void *host, const void *memory, uint64_t bytes) override {
    MOE_TRY(synchronize());
    if (bytes == 0)
      return {};
    return api.check(
        context.call(api.memcpyDtoH, host, toAddress(memory), bytes),
        "copy from the GPU");
  }

  Status copy(void *target, const void *source, uint64_t bytes) override {
    MOE_TRY(api.check(context.call(api.memcpyDtoD, toAddress(target),
                                   toAddress(source), bytes),
                      "copy within the GPU"));
    return synchronize();
  }

  Status synchronize() override {
    return api.check(context.call(api.streamSynchronize, nullptr),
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
      blocks = std::min<unsigned>(blocks, multiprocessors);
    LaunchAttribute startEarly{programmaticSerializationAttribute, {1}};
    LaunchConfig config{
        {blocks, 1, 1},        {kernel.threads(), 1, 1},
        kernel.shared_bytes(), static_cast<CUstream_st *>(stream),
        &startEarly,           kernel.awaits_predecessor() ? 1U : 0U};
    return api.check(context.call(api.launchKernelEx, &config,
                                  functions[call.kernel], parameters.data(),
                                  nullptr),
                     "launch ", kernel.name()->c_str());
  }

private:
  Status loadKernels() {
    // The copy is aligned for a cubin, and ends in the zero that PTX needs.
    std::string image(executable.code()->begin(), executable.code()->end());
    MOE_TRY(api.check(context.call(api.moduleLoadData, &module, image.c_str()),
                      "load the artifact's GPU code"));
    for (const schema::Kernel *kernel : *executable.kernels()) {
      const char *name = kernel->name()->c_str();
      CUfunc_st *&function = functions.emplace_back();
      MOE_TRY(api.check(
          context.call(api.moduleGetFunction, &function, module, name),
          "find kernel ", name));
      if (kernel->shared_bytes())
        MOE_TRY(api.check(context.call(api.funcSetAttribute, function,
                                       maxDynamicSharedBytesAttribute,
                                       kernel->shared_bytes()),
                          "reserve shared memory for ", name));
    }
    return {};
  }

  const Api &api;
  const schema::Executable &executable;
  PrimaryContext context;
  std::array<char, 256> deviceName{};
  int multiprocessors = 0;
  CUmod_st *module = nullptr;
  std::vector<CUfunc_st *> functions;
};

} // namespace

Result<std::unique_ptr<Device>>
cuda::openDevice(const schema::Executable &executable, int ordinal) {
  std::string wanted = executable.target()->str();
  Result<std::string> present = detectGpuTarget(ordinal);
  if (!present)
    return makeError("the artifact is for ", wanted,
                     " and there is no GPU: ", present.error().message,
                     "; compile with --target cpu to run here");
  if (*present != wanted)
    return makeError("the artifact is for ", wanted, " and the GPU is ",
                     *present, "; compile the model on this machine");
  auto device = std::make_unique<CudaDevice>(*Api::get(), executable);
  MOE_TRY(device->open(ordinal));
  return std::unique_ptr<Device>(std::move(device));
}
