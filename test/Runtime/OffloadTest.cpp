// Experts in host memory through the C API, on the executor and on a real GPU.

#include "CompiledLayer.h"

#include <atomic>
#include <csignal>
#include <filesystem>
#include <set>
#include <sys/mman.h>
#include <thread>

using namespace moe;
using namespace std::chrono_literals;
using test::Floats;

namespace {

constexpr double cpuRounding = 0.03;

std::set<pid_t> listThreads() {
  std::set<pid_t> threads;
  for (auto &entry : std::filesystem::directory_iterator("/proc/self/task"))
    threads.insert(std::stoi(entry.path().filename()));
  return threads;
}

/// Holds some threads up, in a signal's handler, for as long as it lives.
class Stall {
public:
  explicit Stall(const std::set<pid_t> &threads) {
    isOn = true;
    std::signal(SIGUSR1, [](int) {
      for (++held; isOn;)
        usleep(1000);
      --held;
    });
    for (pid_t thread : threads)
      tgkill(getpid(), thread, SIGUSR1);
    while (held < threads.size())
      std::this_thread::yield();
  }
  ~Stall() {
    isOn = false;
    while (held > 0)
      std::this_thread::yield();
    std::signal(SIGUSR1, SIG_DFL);
  }

private:
  static inline std::atomic<bool> isOn;
  static inline std::atomic<size_t> held;
};

class Offloaded : public test::CompiledLayer {
protected:
  void SetUp() override {
    // A real link takes no time for tiny experts.
    open("--offload", std::getenv("MOE_EXECUTOR") ? 256 : 16384);
    if (!artifact)
      return;
    bind({.gpu_only = 1});
    x = randomRows(3);
    expected = eager(x);
  }

  moe_expert_cache_info describe(moe_context *owner) {
    moe_expert_cache_info info{sizeof info};
    EXPECT_OK(moe_context_expert_cache(owner, &info));
    return info;
  }

  moe_status resize(moe_context_options options) {
    options.size = sizeof options;
    return moe_context_set_expert_cache(context, &options);
  }

  Floats x, expected;
};
INSTANTIATE_TEST_SUITE_P(Layer, Offloaded, testing::Values("cuda", "hip"),
                         test::nameOf);

/// As safetensors and torch.load give them.
TEST_P(Offloaded, BindsPrivateViewsOfAFile) {
  std::vector<std::shared_ptr<void>> views;
  for (int access : {PROT_READ, PROT_READ | PROT_WRITE}) {
    place = [&](std::span<const uint8_t> bytes) {
      std::unique_ptr<FILE, int (*)(FILE *)> file(std::tmpfile(), std::fclose);
      size_t size = bytes.size();
      int descriptor = fileno(file.get());
      EXPECT_EQ(write(descriptor, bytes.data(), size), ssize_t(size));
      return views
          .emplace_back(mmap(nullptr, size, access, MAP_PRIVATE, descriptor, 0),
                        [size](void *view) { munmap(view, size); })
          .get();
    };
    bind({.gpu_only = 1});
    EXPECT_EQ(eager(x), expected);
  }
  layer.out();
}

TEST_P(Offloaded, ChangesTheCachesSize) {
  for (double percent : {100, 25, 0}) {
    ASSERT_OK(resize({.expert_cache_percent = percent}));
    EXPECT_EQ(eager(x), expected);
    EXPECT_EQ(describe(context).hits, 0U);
    EXPECT_EQ(eager(x), expected);
    EXPECT_EQ(describe(context).hits > 0, percent > 0);
    EXPECT_EQ(describe(context).kept_experts, uint64_t(16 * percent / 100));
  }
}

TEST_P(Offloaded, RefusesARunThatTheCacheHasNoRoomFor) {
  ASSERT_OK(resize({.expert_cache_tokens = 2}));
  EXPECT_EQ(describe(context).longest_run, 2U);
  EXPECT_REFUSED(run(3, upload(x), unwritten(3)), MOE_BAD_ARGUMENT,
                 "raise expert_cache_tokens");
}

TEST_P(Offloaded, KeepsTheCacheInTheCallersMemory) {
  uint64_t bytes = describe(context).bytes;
  for (uint64_t lent : {bytes, bytes / 2}) {
    std::vector<uint8_t> zeros(lent);
    uint8_t *memory = upload(zeros);
    ASSERT_OK(
        resize({.expert_cache_bytes = lent, .expert_cache_memory = memory}));
    EXPECT_EQ(eager(x), expected);
    EXPECT_EQ(describe(context).bytes, bytes);
    EXPECT_FALSE(download(memory, lent) == zeros);
    EXPECT_REFUSED(
        resize({.expert_cache_percent = 50, .expert_cache_memory = memory}),
        MOE_BAD_ARGUMENT, "in bytes");
  }
}

TEST_P(Offloaded, SharesTheCacheOfAContextThatIsGone) {
  bind({.expert_cache_percent = 100, .expert_cache_layers = 2, .gpu_only = 1});
  EXPECT_EQ(eager(x), expected);
  uint64_t uses = describe(context).uses;
  bind({.expert_cache_of = context, .gpu_only = 1});
  EXPECT_EQ(eager(x), expected);
  EXPECT_EQ(eager(x), expected);
  EXPECT_EQ(describe(context).kept_experts, 32U);
  EXPECT_EQ(describe(context).uses, 3 * uses);
  EXPECT_EQ(describe(context).hits, uses);
}

TEST_P(Offloaded, ReplaysABatchThatFetchesAhead) {
  bind({.expert_cache_percent = 50, .gpu_only = 1});
  expectReplaysLikeEager(200);
}

/// Only an NVIDIA GPU leaves misses to the CPU.
class Shared : public Offloaded {
protected:
  /// Gives the threads that the runtime has started.
  std::set<pid_t> bindWith(uint32_t threads) {
    std::set<pid_t> before = listThreads();
    bind({.threads = threads});
    std::set<pid_t> started = listThreads();
    std::erase_if(started, [&](pid_t id) { return before.contains(id); });
    // They spin for a while, and might be stalled with a lock.
    std::this_thread::sleep_for(200ms);
    return started;
  }

  void expectTheCpuToTakePart() {
    uint64_t before = describe(context).computed_on_cpu;
    EXPECT_LE(test::relativeError(eager(x), expected), cpuRounding);
    EXPECT_GT(describe(context).computed_on_cpu, before);
  }
};
INSTANTIATE_TEST_SUITE_P(Layer, Shared, testing::Values("cuda"), test::nameOf);

TEST_P(Shared, ReplaysOneToken) {
  bindWith(2);
  expectReplaysLikeEager(1, cpuRounding);
  EXPECT_GT(describe(context).computed_on_cpu, 0U);
}

TEST_P(Shared, WaitsForAWorkerThatIsSlow) {
  auto stall = std::make_unique<Stall>(bindWith(2));
  std::jthread end([&] {
    std::this_thread::sleep_for(1s);
    stall.reset();
  });
  expectTheCpuToTakePart();
}

TEST_P(Shared, RunsOnTheCallersThreadsAndGoesOnWithoutThem) {
  std::set<pid_t> own = bindWith(1);
  {
    Stall stall(own);
    auto help = [&](const std::stop_token &stop) {
      while (!stop.stop_requested())
        moe_context_help(context);
    };
    std::jthread first(help);
    std::jthread second(help);
    expectTheCpuToTakePart();
  }
  expectTheCpuToTakePart();
}

TEST_P(Shared, LeavesAllToTheGpuIfNoThreadStarts) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  bind();
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&usual);
  pthread_attr_destroy(&impossible);
  EXPECT_EQ(eager(x), expected);
  EXPECT_EQ(describe(context).computed_on_cpu, 0U);
}

} // namespace
