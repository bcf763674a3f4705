// Computes the misses that a GPU leaves to the CPU. It watches the mailbox, so
// a replayed graph needs no call on the host. It never calls the driver or
// waits for the GPU, so it answers whatever else is stuck.

#ifndef MOE_RUNTIME_CORE_HOSTWORKER_H
#define MOE_RUNTIME_CORE_HOSTWORKER_H

#include "core/CpuCosts.h"
#include "core/Fork.h"
#include "core/Link.h"
#include "cpu/ThreadPool.h"
#include "moe/Artifact/Artifact.h"

#include <map>

namespace moe::runtime {

class Layer;

class HostWorker {
public:
  struct Deleter {
    void operator()(HostWorker *worker) const;
  };

  /// Fails if the threads cannot be had. Zero of them leaves one core to the
  /// thread that feeds the GPU. `linkCost` is as in `MissCosts`.
  static Result<std::unique_ptr<HostWorker, Deleter>>
  start(Mapped mailbox, float linkCost, unsigned threads);
  HostWorker(const HostWorker &) = delete;
  ~HostWorker();

  /// While no run is under way.
  void setMailbox(Mapped larger);
  std::byte *getMailboxOnDevice() const { return mailbox.onDevice; }

  /// A `moe_parallel_for` for the contexts of the layers that it serves.
  static void parallelFor(void *worker, int32_t count, moe_task task,
                          void *data);
  /// The layer is known by its `HistoryHeader::firstKey`.
  void add(int32_t key, Layer &layer, const schema::Program &program);
  void remove(int32_t key);
  /// Says that requests are about to come.
  void wake();
  /// As moe_context_help does.
  void help();

private:
  using Clock = std::chrono::steady_clock;

  struct Served {
    Layer *layer;
    std::vector<uint64_t> offsets;
    uint64_t expertBytes;
  };

  HostWorker(Mapped mailbox, float linkCost, unsigned threads);
  MailboxHeader &header() const {
    return *reinterpret_cast<MailboxHeader *>(mailbox.onHost);
  }
  void watch();
  bool answer();
  void publishCosts();
  /// Keeps the watcher from taking the mutex again and again meanwhile.
  std::unique_lock<std::mutex> interrupt();

  Mapped mailbox;
  float linkCost;
  CpuCosts costs;
  /// When the costs were last measured or relaxed.
  Clock::time_point lastHopeful = Clock::now();
  std::map<int32_t, Served> layers;
  std::vector<const void *> inputs;

  /// Guards all of the above.
  std::mutex mutex;
  cpu::ThreadPool pool;
  std::atomic<int> interrupters = 0;
  std::condition_variable woken;
  std::atomic<bool> isExpecting = false;
  std::atomic<bool> isHelped = false;
  std::atomic<bool> isAnswering = false;
  std::atomic<bool> isStopping = false;
  std::thread watcher;
  unsigned generation = forkGeneration;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_HOSTWORKER_H
