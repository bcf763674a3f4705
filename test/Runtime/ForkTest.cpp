#include "Toy.h"

#include <atomic>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace toy;

namespace {

class Fork : public ToyTest {
protected:
  /// A child that hangs is ended by its alarm.
  template <typename Body>
  static void expectChildPasses(Body body) {
    std::fflush(nullptr);
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      body();
      std::fflush(nullptr);
      _exit(HasFailure());
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
  }

  void releaseAll() {
    freeMemory();
    layer.out();
    context.out();
  }
};

using CpuFork = Fork;
INSTANTIATE_TEST_SUITE_P(Toy, CpuFork, testing::Values("cpu"),
                         moe::test::nameOf);

TEST_P(CpuFork, AChildReleasesAContextWhoseThreadsSleep) {
  options.threads = 3;
  ASSERT_OK(start());
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  expectChildPasses([&] { releaseAll(); });
  expectRight(maxTokens);
}

TEST_P(CpuFork, AChildRunsALayerThatAnotherThreadWasRunning) {
  options.threads = 3;
  ASSERT_OK(start());
  float *x = upload(pattern(maxTokens * columns));
  float *y = upload(Floats(maxTokens * width));
  std::jthread other([&](const std::stop_token &stop) {
    while (!stop.stop_requested())
      EXPECT_OK(run(maxTokens, x, y));
  });
  for (int repeat = 0; repeat < 10 && !HasFailure(); ++repeat)
    expectChildPasses([&] {
      expectRight(maxTokens);
      expectChildPasses([&] { expectRight(maxTokens); });
      releaseAll();
    });
}

class GpuFork : public Fork {};
INSTANTIATE_TEST_SUITE_P(Toy, GpuFork, testing::Values("sm_90a", "gfx1100"),
                         moe::test::nameOf);

TEST_P(GpuFork, AChildGetsErrorsAndLeavesTheDriverAlone) {
  ASSERT_OK(start());
  float *x = upload(pattern(columns));
  float *y = upload(Floats(width));
  expectChildPasses([&] {
    fake::Driver before = fake::driver();
    EXPECT_REFUSED(run(1, x, y), MOE_DEVICE_ERROR, "was forked");
    EXPECT_REFUSED(bind(tensorOf(weight)), MOE_DEVICE_ERROR, "was forked");
    releaseAll();
    EXPECT_REFUSED(createContext(), MOE_DEVICE_ERROR, "was forked");
    EXPECT_EQ(fake::driver().launches.size(), before.launches.size());
    EXPECT_EQ(fake::driver().allocations, before.allocations);
    EXPECT_EQ(fake::driver().modules, before.modules);
    EXPECT_EQ(fake::driver().contextReferences, before.contextReferences);
  });
  expectRight(2);
}

} // namespace
