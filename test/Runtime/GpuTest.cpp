// How the CUDA driver uses libcuda, as the fake one sees it.

#include "FakeCuda.h"
#include "Toy.h"
#include "gpu/Graph.h"

using namespace toy;
using fake::driver;

namespace {

class Cuda : public ToyTest {
  void SetUp() override { driver() = {}; }

  void TearDown() override {
    freeMemory();
    layer.out();
    context.out();
    EXPECT_EQ(driver().bytesInUse, 0U);
    EXPECT_EQ(driver().modules, 0);
    EXPECT_EQ(driver().contextReferences, 0);
    EXPECT_EQ(driver().contextDepth, 0);
    driver() = {};
  }
};
INSTANTIATE_TEST_SUITE_P(Toy, Cuda, testing::Values("sm_90a"),
                         moe::test::nameOf);

TEST_P(Cuda, LaunchesAsEachKernelAsks) {
  auto &kernels = executable(description).kernels;
  kernels[Project]->persistent = true;
  kernels[Mark]->awaits_predecessor = true;
  kernels[Finish]->shared_bytes = 200 << 10;
  ASSERT_OK(start());
  char stream = 0;
  expectRight(15, {.stream = &stream});

  ASSERT_EQ(driver().launches.size(), 3U);
  for (int i : {Project, Mark, Finish}) {
    const fake::Launch &launch = driver().launches[i];
    EXPECT_EQ(launch.blocks, i == Project ? fake::multiprocessors : 8);
    EXPECT_EQ(launch.startsEarly, i == Mark);
    EXPECT_EQ(launch.sharedBytes, kernels[i]->shared_bytes);
    EXPECT_EQ(launch.stream, &stream);
  }
}

TEST_P(Cuda, OnlyEnqueuesSoAGraphCanCaptureIt) {
  ASSERT_OK(start());
  constexpr uint32_t tokens = chunkTokens + 2;
  float *x = upload(Floats(tokens * columns));
  float *y = upload(Floats(tokens * width));
  auto graph = moe::gpu::Graph::capture(MOE_CUDA, 0, [&](void *stream) {
    return moe::toStatus(run(tokens, x, y, nullptr, {.stream = stream}));
  });
  ASSERT_TRUE(graph) << graph.error().message;
  Floats later = pattern(tokens * columns);
  overwrite(x, later);
  ASSERT_TRUE((*graph)->replay());
  EXPECT_EQ(download(y, tokens * width), expected(weight, later));
}

TEST_P(Cuda, StagesOnlyAPieceOfAWeight) {
  Floats stored = storeInLongRows();
  ASSERT_OK(createContext());
  ASSERT_OK(bind(tensorOf(stored)));
  EXPECT_LT(driver().peakBytes, 33U << 20);
  EXPECT_LT(driver().bytesInUse, 4096U);
}

TEST_P(Cuda, AllocatesNoWorkspaceIfTheCallerHasOne) {
  ASSERT_OK(createContext());
  size_t withWorkspace = driver().bytesInUse;
  options.caller_workspace = 1;
  ASSERT_OK(createContext());
  EXPECT_EQ(withWorkspace - driver().bytesInUse,
            256 + chunkTokens * (16 + rowBytes));
}

TEST_P(Cuda, ReportsAFullCard) {
  ASSERT_OK(createContext());
  driver().memoryLimit = 0;
  EXPECT_REFUSED(bind(tensorOf(weight)), MOE_DEVICE_ERROR,
                 "cannot load w: cannot allocate 192 bytes on the GPU: out of");
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "out of memory");
}

TEST_P(Cuda, RefusesAnotherCard) {
  driver().capabilityMajor = 8;
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR,
                 "is for sm_90a and the GPU is sm_80");
  options.gpu = 1;
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "there is no GPU 1");
}

TEST_P(Cuda, FallsBackToTheNextExecutable) {
  driver().capabilityMajor = 8;
  description.executables.push_back(std::move(describe("cpu").executables[0]));
  ASSERT_OK(start());
  expectRight(2);
  EXPECT_TRUE(driver().launches.empty());
}

TEST_P(Cuda, RefusesCodeThatDoesNotLoad) {
  executable(description).kernels[Mark]->name = "absent";
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR,
                 "cannot find kernel absent");
  executable(description).code = {'/', '?'};
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "cannot load");
}

} // namespace
