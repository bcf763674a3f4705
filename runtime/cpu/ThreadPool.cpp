#include "cpu/ThreadPool.h"

#include "cpu/Spin.h"
#include "moe/Support/Cores.h"

using moe::cpu::ThreadPool;

template <typename Condition>
void ThreadPool::Signal::await(Patience patience, Condition condition) {
  // Yielding instead would give away a whole time slice on a busy machine.
  using Clock = std::chrono::steady_clock;
  auto deadline = Clock::now() + patience;
  do {
    if (condition())
      return;
    pauseInSpin();
  } while (Clock::now() < deadline);

  std::unique_lock lock(mutex);
  ++sleepers;
  changed.wait(lock, condition);
  --sleepers;
}

void ThreadPool::Signal::notify() {
  if (sleepers == 0)
    return;
  // A sleeper holds the lock from its last test until it waits.
  std::unique_lock lock(mutex);
  lock.unlock();
  changed.notify_all();
}

ThreadPool::ThreadPool(unsigned threads, Patience patience)
    : patience(patience) {
  if (threads == 0)
    threads = moe::countUsableCores();
  try {
    while (size() < threads)
      workers.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

void ThreadPool::stop() {
  stopping = true;
  posted.notify();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::drain() {
  int32_t done = 0;
  for (int64_t left = untaken--; left > 0; left = untaken--, ++done)
    job.task(job.data, static_cast<int32_t>(job.count - left));
  if (done > 0 && (unfinished -= done) == 0)
    finished.notify();
}

void ThreadPool::work() {
  while (!stopping) {
    posted.await(patience, [&] { return untaken > 0 || stopping; });
    drain();
  }
}

void ThreadPool::run(int32_t count, moe_task task, void *data) {
  job = {count, task, data};
  unfinished = count;
  untaken = count;
  posted.notify();
  drain();
  finished.await(patience, [&] { return unfinished == 0; });
}
