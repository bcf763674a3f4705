#ifndef MOE_RUNTIME_CPU_THREADPOOL_H
#define MOE_RUNTIME_CPU_THREADPOOL_H

#include "moe/moert.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace moe::cpu {

/// The default parallel-for. The calling thread is one of the `threads`.
class ThreadPool {
public:
  /// Zero threads means one for each core that this process may use.
  explicit ThreadPool(unsigned threads);
  ~ThreadPool() { stop(); }

  void run(int32_t count, moe_task task, void *data);
  unsigned size() const { return workers.size() + 1; }

private:
  struct Job {
    int32_t count = 0;
    moe_task task = nullptr;
    void *data = nullptr;
  };

  void work();
  void drain(Job taken);
  void stop();

  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable finished;
  /// Empty once all indices are taken, so that nobody waits for a late worker.
  Job job;
  bool stopping = false;
  std::atomic<uint64_t> generation = 0;
  std::atomic<unsigned> busyWorkers = 0;
  alignas(64) std::atomic<int64_t> nextIndex = 0;
  std::vector<std::thread> workers;
};

} // namespace moe::cpu

#endif // MOE_RUNTIME_CPU_THREADPOOL_H
