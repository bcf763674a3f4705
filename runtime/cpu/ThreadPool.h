#ifndef MOE_RUNTIME_CPU_THREADPOOL_H
#define MOE_RUNTIME_CPU_THREADPOOL_H

#include "moe/moert.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace moe::cpu {

/// The default parallel-for. The calling thread is one of the `threads`. While
/// jobs follow each other closely no thread takes a lock, and nobody ever waits
/// for a thread that has taken no index.
class ThreadPool {
public:
  using Patience = std::chrono::microseconds;

  /// Zero threads means `countUsableCores`. They spin for `patience` before
  /// they sleep: a layer's launches follow each other faster than a thread
  /// wakes.
  explicit ThreadPool(unsigned threads, Patience patience = Patience(200));
  ~ThreadPool() { stop(); }

  void run(int32_t count, moe_task task, void *data);
  /// Lets any other thread take part in the job under way, if there is one.
  void help() {
    if (untaken > 0)
      drain();
  }
  unsigned size() const { return workers.size() + 1; }

private:
  /// Lets threads wait for a condition on sequentially consistent atomics.
  class Signal {
  public:
    template <typename Condition>
    void await(Patience patience, Condition condition);
    /// Follows each change that can make a condition true.
    void notify();

  private:
    std::atomic<unsigned> sleepers = 0;
    std::mutex mutex;
    std::condition_variable changed;
  };

  static constexpr size_t cacheLine = 64;

  void work();
  void drain();
  void stop();

  /// The indices that no thread has taken; zero or less once all are. Taking
  /// one keeps the job in place until `unfinished` has been reduced.
  alignas(cacheLine) std::atomic<int64_t> untaken = 0;
  alignas(cacheLine) std::atomic<int32_t> unfinished = 0;
  struct alignas(cacheLine) Job {
    int32_t count = 0;
    moe_task task = nullptr;
    void *data = nullptr;
  } job;
  Patience patience;
  std::atomic<bool> stopping = false;
  Signal posted;
  Signal finished;
  std::vector<std::thread> workers;
};

} // namespace moe::cpu

#endif // MOE_RUNTIME_CPU_THREADPOOL_H
