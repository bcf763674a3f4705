#include "cuda/Api.h"
#include "gpu/Driver.h"
#include "gpu/Library.h"

#include <array>

using namespace moe;
using namespace moe::cuda;
using namespace moe::gpu;

namespace {

class CudaDriver final : public Driver, cuda::Api {
public:
  Status load() {
    Result<void *> library = openLibrary(std::array{"libcuda.so.1"});
    if (!library)
      return makeError("the NVIDIA driver does not load (",
                       library.error().message, ")");
    if (!*library)
      return makeError("no NVIDIA driver is installed (no libcuda.so.1 is on "
                       "the library path)");
#define MOE_LOAD(member, symbol, ...)                                          \
  if (!findSymbol(*library, #symbol, member))                                  \
    return makeError("the NVIDIA driver lacks " #symbol "; update it");
    MOE_GPU_FUNCTIONS(MOE_LOAD)
    MOE_CUDA_FUNCTIONS(MOE_LOAD)
#undef MOE_LOAD
    return check(init(0), "start the NVIDIA driver");
  }

  Result<std::string> findArchitecture(int ordinal) const override {
    int device = 0;
    int major = 0;
    int minor = 0;
    const char *action = "query the GPU";
    MOE_TRY(check(deviceGet(&device, ordinal), action));
    MOE_TRY(check(deviceGetAttribute(&major, capabilityMajorAttribute, device),
                  action));
    MOE_TRY(check(deviceGetAttribute(&minor, capabilityMinorAttribute, device),
                  action));
    // Hopper's wgmma exists only in the architecture-specific target.
    return "sm_" + std::to_string(major * 10 + minor) + (major == 9 ? "a" : "");
  }

  int countMultiprocessors(int *count, int device) const override {
    return deviceGetAttribute(count, multiprocessorCountAttribute, device);
  }

  int retain(Binding &binding) const override {
    return primaryCtxRetain(&binding.context, binding.device);
  }
  void release(const Binding &binding) const override {
    primaryCtxRelease(binding.device);
  }
  int enter(const Binding &binding, Binding &previous) const override {
    return ctxPush(binding.context);
  }
  void leave(const Binding &binding, Binding &previous) const override {
    ctxPop(&previous.context);
  }

  int allowSharedBytes(Function *function, int bytes) const override {
    return funcSetAttribute(function, maxDynamicSharedBytesAttribute, bytes);
  }

  int launch(const Launch &launch) const override {
    std::array<TensorMap, maxTensorMaps> maps;
    for (uint32_t i = 0; launch.tensorMaps && i < launch.tensorMaps->size();
         ++i) {
      const schema::TensorMap &map = *launch.tensorMaps->Get(i);
      void *&parameter = launch.parameters[map.operand()];
      if (int code = encode(map, *static_cast<void **>(parameter),
                            launch.tokens, maps[i]))
        return code;
      parameter = &maps[i];
    }
    LaunchAttribute startEarly{programmaticSerializationAttribute, {1}};
    LaunchConfig config{{launch.blocks, 1, 1}, {launch.threads, 1, 1},
                        launch.sharedBytes,    launch.stream,
                        &startEarly,           launch.startsEarly ? 1U : 0U};
    return launchKernelEx(&config, launch.function, launch.parameters, nullptr);
  }

  int awaitZero(Stream *stream, const void *word) const override {
    return streamWaitValue(stream, word, 0, waitUntilEqualFlag);
  }

private:
  /// This is arithmetic on the host, so a run may do it, in a capture too.
  int encode(const schema::TensorMap &map, void *address, uint32_t tokens,
             TensorMap &encoded) const {
    std::array<uint64_t, maxTensorRank> extents, strides;
    std::array<uint32_t, maxTensorRank> box, steps;
    uint32_t rank = 0;
    for (const schema::Dimension *dimension : *map.dimensions()) {
      extents[rank] = evaluate(dimension->extent(), tokens);
      strides[rank] = dimension->stride_bytes();
      box[rank] = dimension->box();
      steps[rank++] = 1;
    }
    return tensorMapEncode(&encoded, uint16Elements, rank, address,
                           extents.data(), &strides[1], box.data(),
                           steps.data(), /*interleave=*/0, swizzleOf128Bytes,
                           promotionTo128Bytes, /*fill=*/0);
  }

  std::string describeFailure(int code) const override {
    const char *name = nullptr;
    const char *reason = nullptr;
    if (getErrorName(code, &name) != 0 || getErrorString(code, &reason) != 0)
      return "CUDA error " + std::to_string(code);
    return std::string(reason) + " (" + name + ")" + adviseOn(code);
  }

  static const char *adviseOn(int code) {
    if (code == unsupportedPtxVersionError)
      return "; the NVIDIA driver is too old for this code, so update it";
    if (code == invalidImageError || code == noBinaryForGpuError)
      return "; the NVIDIA driver may be older than the ptxas that made this "
             "code, so update it or compile the model again";
    return "";
  }
};

} // namespace

Result<const Driver *> gpu::loadCudaDriver() {
  static CudaDriver driver;
  MOE_TRY(driver.load());
  return &driver;
}
