#include "Toy.h"

#include <atomic>
#include <cstdlib>

using namespace toy;

static std::atomic<int> allocationCount;

void *operator new(size_t bytes) {
  ++allocationCount;
  if (void *memory = std::malloc(bytes))
    return memory;
  throw std::bad_alloc();
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

namespace {

using Cpu = ToyTest;
INSTANTIATE_TEST_SUITE_P(Toy, Cpu, testing::Values("cpu"), moe::test::nameOf);

TEST_P(Cpu, RunsWithoutAllocating) {
  if (MOE_PORTABLE)
    GTEST_SKIP() << "the library has its own operator new";
  options.threads = 3;
  ASSERT_OK(start());
  float *x = upload(pattern(maxTokens * columns));
  float *y = upload(Floats(maxTokens * width));
  allocationCount = 0;
  moe_status status = run(maxTokens, x, y);
  EXPECT_EQ(allocationCount, 0);
  EXPECT_OK(status);
  // A message allocates, which shows that the count sees into the library.
  EXPECT_EQ(run(1, x, x), MOE_BAD_ARGUMENT);
  EXPECT_GT(allocationCount, 0);
}

TEST_P(Cpu, IsRightWithMoreThreadsThanBlocks) {
  options.threads = 9;
  ASSERT_OK(start());
  for (int repeat = 0; repeat < 20; ++repeat)
    expectRight(maxTokens - repeat);
}

TEST_P(Cpu, UsesTheCallersParallelFor) {
  int calls = 0;
  options.parallel_for_data = &calls;
  options.parallel_for = [](void *counter, int32_t count, moe_task task,
                            void *data) {
    ++*static_cast<int *>(counter);
    while (count--)
      task(data, count);
  };
  ASSERT_OK(start());
  expectRight(chunkTokens + 1);
  // Of the 2 * 3 launches, those of one block run on the calling thread.
  EXPECT_EQ(calls, 3);
}

TEST_P(Cpu, ReadsWeightsInPlace) {
  ASSERT_OK(start());
  weight[5] += 100;
  expectRight(2);
}

TEST_P(Cpu, RefusesCodeForAnotherProcessor) {
  executable(description).features = {"amx-from-the-future"};
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR,
                 "needs a CPU with amx-from-the-future");
}

TEST_P(Cpu, RefusesCodeThatDoesNotLoad) {
  executable(description).kernels[Mark]->name = "absent";
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "lacks kernel absent");
  executable(description).code.resize(16);
  EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "cannot load");
}

TEST_P(Cpu, RefusesAnAbsurdThreadCount) {
  options.threads = 1 << 30;
  EXPECT_REFUSED(createContext(), MOE_BAD_ARGUMENT, "too many threads");
}

} // namespace
