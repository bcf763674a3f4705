// Compares the runtime's own declarations with the toolkit's.

#include "cuda/Api.h"
#include "gpu/Signature.h"

#include <gtest/gtest.h>

#if __has_include(<cuda.h>)

#include <cuda.h>

using namespace moe::cuda;
using moe::gpu::signatureOf;

namespace {

TEST(CudaHeader, HasTheSameFunctions) {
  struct Calls : moe::gpu::Api, Api {};
#define MOE_COMPARE(member, symbol, ...)                                       \
  EXPECT_EQ(signatureOf(decltype(Calls::member)()),                            \
            signatureOf(decltype (&symbol)()))                                 \
      << #symbol;
  MOE_GPU_FUNCTIONS(MOE_COMPARE)
  MOE_CUDA_FUNCTIONS(MOE_COMPARE)
#undef MOE_COMPARE
}

TEST(CudaHeader, HasTheSameConstants) {
  EXPECT_EQ(multiprocessorCountAttribute,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(capabilityMajorAttribute,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(capabilityMinorAttribute,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(maxDynamicSharedBytesAttribute,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  EXPECT_EQ(programmaticSerializationAttribute,
            CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_EQ(waitUntilEqualFlag, CU_STREAM_WAIT_VALUE_EQ);
  EXPECT_EQ(moe::gpu::untimedEventFlag, CU_EVENT_DISABLE_TIMING);
  EXPECT_EQ(uint16Elements, CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_EQ(swizzleOf128Bytes, CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_EQ(promotionTo128Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_EQ(invalidImageError, CUDA_ERROR_INVALID_IMAGE);
  EXPECT_EQ(noBinaryForGpuError, CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_EQ(unsupportedPtxVersionError, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  EXPECT_EQ(moe::gpu::threadLocalCaptureMode,
            CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  EXPECT_EQ(moe::gpu::nonBlockingStreamFlag, CU_STREAM_NON_BLOCKING);
  EXPECT_EQ(moe::gpu::mappedHostFlags,
            CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  EXPECT_EQ(moe::gpu::mappedHostFlags,
            CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  EXPECT_EQ(moe::gpu::readOnlyHostFlag, CU_MEMHOSTREGISTER_READ_ONLY);
}

TEST(CudaHeader, HasTheSameStructs) {
  EXPECT_EQ(sizeof(TensorMap), sizeof(CUtensorMap));
  EXPECT_GE(alignof(TensorMap), alignof(CUtensorMap));
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_EQ(offsetof(LaunchAttribute, value),
            offsetof(CUlaunchAttribute, value));
  EXPECT_EQ(offsetof(LaunchConfig, block), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_EQ(offsetof(LaunchConfig, sharedBytes),
            offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_EQ(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_EQ(offsetof(LaunchConfig, attributes),
            offsetof(CUlaunchConfig, attrs));
  EXPECT_EQ(offsetof(LaunchConfig, attributeCount),
            offsetof(CUlaunchConfig, numAttrs));
}

} // namespace

#else

TEST(CudaHeader, IsTheSame) {
  GTEST_SKIP() << "the CUDA toolkit is not installed";
}

#endif
