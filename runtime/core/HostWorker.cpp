#include "core/HostWorker.h"

#include "core/Layer.h"
#include "cpu/Spin.h"
#include "moe/Support/Cores.h"

#include <algorithm>

using namespace moe;
using namespace moe::runtime;
using namespace std::chrono_literals;

/// Threads spin through the time between two layers, and between two tokens.
static constexpr cpu::ThreadPool::Patience patience = 10ms;

/// In a forked child the threads are gone, and the mutex may be held for ever.
void HostWorker::Deleter::operator()(HostWorker *worker) const {
  if (worker->generation == forkGeneration)
    delete worker;
}

HostWorker::HostWorker(Mapped mailbox, float linkCost, unsigned threads)
    : linkCost(linkCost), costs(countUsableCores()),
      pool(threads ? threads : std::max(countUsableCores(), 2U) - 1, patience) {
  setMailbox(std::move(mailbox));
}

Result<std::unique_ptr<HostWorker, HostWorker::Deleter>>
HostWorker::start(Mapped mailbox, float linkCost, unsigned threads) try {
  std::unique_ptr<HostWorker, Deleter> worker(
      new HostWorker(std::move(mailbox), linkCost, threads));
  worker->watcher = std::thread(&HostWorker::watch, worker.get());
  return worker;
} catch (const std::system_error &error) {
  return makeError("cannot start a thread: ", error.what());
}

HostWorker::~HostWorker() {
  isStopping = true;
  woken.notify_one();
  if (watcher.joinable())
    watcher.join();
}

std::unique_lock<std::mutex> HostWorker::interrupt() {
  ++interrupters;
  std::unique_lock lock(mutex);
  --interrupters;
  return lock;
}

void HostWorker::setMailbox(Mapped larger) {
  auto lock = interrupt();
  std::swap(mailbox, larger);
  header() = {};
  publishCosts();
}

void HostWorker::parallelFor(void *worker, int32_t count, moe_task task,
                             void *data) {
  static_cast<HostWorker *>(worker)->pool.run(count, task, data);
}

void HostWorker::add(int32_t key, Layer &layer,
                     const schema::Program &program) {
  auto lock = interrupt();
  layers[key] = {&layer, layOutMailbox(program), offloadedExpertBytes(program)};
  inputs.resize(std::max<size_t>(inputs.size(), program.inputs()->size()));
}

void HostWorker::remove(int32_t key) {
  if (generation != forkGeneration)
    return;
  auto lock = interrupt();
  layers.erase(key);
}

void HostWorker::wake() {
  if (!isHelped && !isExpecting.exchange(true))
    woken.notify_one();
}

/// Nothing is written while there is no work, as many threads spin here.
void HostWorker::help() {
  if (!isHelped)
    isHelped = true;
  if (isAnswering)
    return pool.help();
  if (std::atomic_ref(header().rows[0]).load(std::memory_order_relaxed) != 0)
    if (std::unique_lock lock(mutex, std::try_to_lock); lock)
      answer();
}

void HostWorker::publishCosts() {
  MissCosts known = costs.get();
  known.link = linkCost;
  header().costs = known;
}

bool HostWorker::answer() {
  MailboxHeader &request = header();
  int32_t rows = 0;
  for (int32_t &sent : request.rows)
    if (rows = std::atomic_ref(sent).load(std::memory_order_acquire); rows == 0)
      return false;

  isAnswering = true;
  Clock::time_point start = Clock::now();
  if (auto found = layers.find(request.firstKey); found != layers.end()) {
    auto &[layer, offsets, expertBytes] = found->second;
    size_t inputCount = offsets.size() - 2;
    for (size_t i = 0; i < inputCount; ++i)
      inputs[i] = mailbox.onHost + offsets[i];
    void *output = mailbox.onHost + offsets[inputCount];
    // The CPU's launches cannot fail.
    (void)layer->enqueue({.tokens = uint32_t(rows),
                          .inputs = inputs.data(),
                          .input_count = inputCount,
                          .outputs = &output,
                          .output_count = 1});
    lastHopeful = Clock::now();
    costs.observe(double(expertBytes) * request.experts,
                  double(expertBytes) * rows,
                  std::chrono::duration<double>(lastHopeful - start).count());
    publishCosts();
  }
  std::fill(request.rows + 1, std::end(request.rows), 0);
  std::atomic_ref(request.rows[0]).store(0, std::memory_order_release);
  isAnswering = false;
  return true;
}

void HostWorker::watch() {
  Clock::time_point lastActive = Clock::now();
  while (!isStopping) {
    while (interrupters > 0)
      std::this_thread::yield();
    std::unique_lock lock(mutex);
    bool wasHelped = isHelped && isHelped.exchange(false);
    bool wasWoken = isExpecting && isExpecting.exchange(false);
    Clock::time_point now = Clock::now();
    if ((wasHelped || wasWoken) && now - lastHopeful > 1s) {
      lastHopeful = now;
      costs.regainHope();
      publishCosts();
    }
    // The caller's threads have the cores, so this one only sees that they
    // stay.
    if (wasHelped) {
      lastActive = now - 16 * patience;
    } else if (answer() || wasWoken) {
      lastActive = now = Clock::now();
    }
    // A replayed graph wakes nobody, so a sleep is a small part of the lull.
    if (Clock::duration lull = now - lastActive; lull > patience)
      woken.wait_for(lock, std::min<Clock::duration>(lull / 32, 20ms));
    else
      cpu::pauseInSpin();
  }
}
