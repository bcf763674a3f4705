// How the runtime uses CUDA and HIP, as the fake libraries see it.

#include "Toy.h"
#include "gpu/Graph.h"

using namespace toy;
using fake::driver;

namespace {

class Gpu : public ToyTest {
protected:
  bool isAmd() const { return GetParam().starts_with("gfx"); }
};
INSTANTIATE_TEST_SUITE_P(Toy, Gpu, testing::Values("sm_90a", "gfx1100"),
                         moe::test::nameOf);

TEST_P(Gpu, LaunchesAsEachKernelAsks) {
  auto &kernels = executable(description).kernels;
  kernels[Project]->persistent = true;
  kernels[Mark]->awaits_predecessor = true;
  kernels[Finish]->shared_bytes = (isAmd() ? 64 : 200) << 10;
  ASSERT_OK(start());
  char stream = 0;
  expectRight(15, {.stream = &stream});

  ASSERT_EQ(driver().launches.size(), 3U);
  for (int i : {Project, Mark, Finish}) {
    const fake::Launch &launch = driver().launches[i];
    EXPECT_EQ(launch.blocks, i == Project ? fake::multiprocessors : 8);
    EXPECT_EQ(launch.startsEarly, i == Mark && !isAmd());
    EXPECT_EQ(launch.sharedBytes, kernels[i]->shared_bytes);
    EXPECT_EQ(launch.stream, &stream);
  }
}

TEST_P(Gpu, OnlyEnqueuesSoAGraphCanCaptureIt) {
  ASSERT_OK(start());
  constexpr uint32_t tokens = chunkTokens + 2;
  float *x = upload(Floats(tokens * columns));
  float *y = upload(Floats(tokens * width));
  auto graph = moe::gpu::Graph::capture(
      isAmd() ? MOE_HIP : MOE_CUDA, options.gpu, [&](void *stream) {
        return moe::toStatus(run(tokens, x, y, nullptr, {.stream = stream}));
      });
  ASSERT_TRUE(graph) << graph.error().message;
  Floats later = pattern(tokens * columns);
  overwrite(x, later);
  ASSERT_TRUE((*graph)->replay());
  EXPECT_EQ(download(y, tokens * width), expected(weight, later));
}

TEST_P(Gpu, StagesOnlyAPieceOfAWeight) {
  Floats stored = storeInLongRows();
  ASSERT_OK(createContext());
  ASSERT_OK(bind(tensorOf(stored)));
  EXPECT_LT(driver().peakBytes, 33U << 20);
  EXPECT_LT(driver().bytesInUse, 4096U);
}

TEST_P(Gpu, AllocatesNoWorkspaceIfTheCallerHasOne) {
  ASSERT_OK(createContext());
  size_t withWorkspace = driver().bytesInUse;
  options.caller_workspace = 1;
  ASSERT_OK(createContext());
  EXPECT_EQ(withWorkspace - driver().bytesInUse,
            256 + chunkTokens * (16 + rowBytes));
}

TEST_P(Gpu, ReportsAFullCard) {
  ASSERT_OK(createContext());
  driver().memoryLimit = 0;
  EXPECT_REFUSED(bind(tensorOf(weight)), MOE_DEVICE_ERROR,
                 "cannot load w: cannot allocate 192 bytes on the GPU: out of");
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "out of memory");
}

TEST_P(Gpu, RefusesRunsUntilItsCacheFitsAgain) {
  addCache(program(description));
  auto &declared = *program(description).weights[0];
  declared.offloaded = true;
  declared.packing.reset();
  ASSERT_OK(start());
  moe_context_options larger{.size = sizeof larger,
                             .expert_cache_percent = 100,
                             .expert_cache_layers = 100};
  driver().memoryLimit = 4096;
  EXPECT_REFUSED(moe_context_set_expert_cache(context, &larger),
                 MOE_DEVICE_ERROR, "the expert cache does not fit");
  float *x = upload(Floats(128));
  EXPECT_REFUSED(run(1, x, x + 32, x + 96), MOE_BAD_ARGUMENT, "has room for 0");
  driver().memoryLimit = SIZE_MAX;
  ASSERT_OK(moe_context_set_expert_cache(context, &larger));
  EXPECT_OK(run(1, x, x + 32, x + 96));
}

TEST_P(Gpu, RefusesAnotherCard) {
  driver().capability = 80;
  driver().amd.architecture = "gfx942:sramecc+:xnack-";
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR,
                 isAmd() ? "is for gfx1100 and the GPU is gfx942;"
                         : "is for sm_90a and the GPU is sm_80;");
  options.gpu = 2;
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "there is no GPU 2");
}

TEST_P(Gpu, ReportsALaunchThatFails) {
  ASSERT_OK(start());
  float *x = upload(Floats(columns));
  float *y = upload(Floats(width));
  // The default stream cannot be captured.
  auto graph = moe::gpu::Graph::capture(
      isAmd() ? MOE_HIP : MOE_CUDA, options.gpu,
      [&](void *) { return moe::toStatus(run(1, x, y)); });
  ASSERT_FALSE(graph);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "cannot launch project: misuse",
                      graph.error().message);
}

TEST_P(Gpu, RefusesCodeThatDoesNotLoad) {
  executable(description).kernels[Mark]->name = "absent";
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR,
                 "cannot find kernel absent");
  executable(description).code = {'/', '?'};
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "cannot load");
}

} // namespace
