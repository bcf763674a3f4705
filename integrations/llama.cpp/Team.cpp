#include "Team.h"

#include "cpu/Spin.h"

#include <thread>

namespace moe::ggml {

/// Spins as ggml's barriers do, but lets a thread that shares the core go on.
static void relax(unsigned &spins) {
  if (++spins % 256 == 0)
    std::this_thread::yield();
  cpu::pauseInSpin();
}

bool Team::takeTask() {
  if (untaken.load(std::memory_order_relaxed) <= 0)
    return false;
  // A thread that holds a task keeps the loop, and so its fields, in place.
  int32_t left = untaken.fetch_sub(1);
  if (left <= 0)
    return false;
  task(taskData, taskCount - left);
  --unfinished;
  return true;
}

void Team::parallelFor(void *team, int32_t count, moe_task task, void *data) {
  Team &self = *static_cast<Team *>(team);
  self.task = task;
  self.taskData = data;
  self.taskCount = count;
  self.unfinished = count;
  self.untaken = count;
  for (unsigned spins = 0; self.unfinished > 0;)
    if (!self.takeTask())
      relax(spins);
}

void Team::work(Tensor *, int thread, int threads, void *job) {
  Job &self = *static_cast<Job *>(job);
  uint64_t ticket = self.arrivals++;
  if (thread == 0) {
    self.lead();
    self.released += threads;
    return;
  }
  for (unsigned spins = 0; self.released <= ticket;)
    if (!self.help())
      relax(spins);
}

} // namespace moe::ggml
