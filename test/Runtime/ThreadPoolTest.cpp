#include "cpu/ThreadPool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <random>

using moe::cpu::ThreadPool;
using namespace std::chrono_literals;

TEST(ThreadPool, RunsEachIndexOnceAndBeforeItReturns) {
  ThreadPool pool(4);
  std::mt19937 random(0);
  for (int job = 0; job < 3000; ++job) {
    if (job % 500 == 0) // Long enough for the workers to fall asleep.
      std::this_thread::sleep_for(1ms);
    std::vector<int> runs(random() % 40);
    pool.run(
        static_cast<int32_t>(runs.size()),
        [](void *data, int32_t index) { ++static_cast<int *>(data)[index]; },
        runs.data());
    ASSERT_EQ(std::ranges::count(runs, 1), std::ssize(runs)) << "job " << job;
  }
}

TEST(ThreadPool, WakesSleepingWorkersAndThenTheCaller) {
  struct Meeting {
    std::thread::id caller = std::this_thread::get_id();
    std::atomic<int> arrived = 0;
    std::atomic<int> met = 0;
  } meeting;
  ThreadPool pool(3);
  std::this_thread::sleep_for(5ms);
  pool.run(
      3,
      [](void *data, int32_t) {
        auto &[caller, arrived, met] = *static_cast<Meeting *>(data);
        ++arrived;
        for (int tries = 0; arrived < 3 && tries < 30000; ++tries)
          std::this_thread::sleep_for(1ms);
        bool sawAll = arrived == 3;
        if (std::this_thread::get_id() != caller)
          std::this_thread::sleep_for(5ms);
        met += sawAll;
      },
      &meeting);
  EXPECT_EQ(meeting.met, 3);
}
