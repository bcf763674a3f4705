#include "cpu/ThreadPool.h"

#include <chrono>
#include <sched.h>

using moe::cpu::ThreadPool;

static unsigned usableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0)
    return CPU_COUNT(&cores);
  return std::thread::hardware_concurrency();
}

/// A layer's launches follow each other faster than a sleeping thread wakes.
/// Yielding instead would give away a whole time slice on a busy machine.
template <typename Condition>
static void spinBrieflyUntil(Condition condition) {
  using Clock = std::chrono::steady_clock;
  auto deadline = Clock::now() + std::chrono::microseconds(50);
  while (!condition() && Clock::now() < deadline) {
  }
}

ThreadPool::ThreadPool(unsigned threads) {
  if (threads == 0)
    threads = usableCores();
  try {
    while (size() < threads)
      workers.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

void ThreadPool::stop() {
  {
    std::lock_guard lock(mutex);
    stopping = true;
    ++generation;
  }
  posted.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::drain(Job taken) {
  for (int64_t index = nextIndex++; index < taken.count; index = nextIndex++)
    taken.task(taken.data, index);
}

void ThreadPool::work() {
  uint64_t seen = 0;
  auto hasNews = [&] { return generation != seen; };
  while (true) {
    spinBrieflyUntil(hasNews);
    std::unique_lock lock(mutex);
    posted.wait(lock, hasNews);
    if (stopping)
      return;
    seen = generation;
    Job taken = job;
    if (taken.count == 0)
      continue;
    ++busyWorkers;
    lock.unlock();
    drain(taken);
    lock.lock();
    if (--busyWorkers == 0)
      finished.notify_one();
  }
}

void ThreadPool::run(int32_t count, moe_task task, void *data) {
  if (count == 1)
    return task(data, 0);
  std::unique_lock lock(mutex);
  job = {count, task, data};
  nextIndex = 0;
  ++generation;
  lock.unlock();
  posted.notify_all();

  drain({count, task, data});

  auto isIdle = [&] { return busyWorkers == 0; };
  spinBrieflyUntil(isIdle);
  lock.lock();
  job = {};
  finished.wait(lock, isIdle);
}
