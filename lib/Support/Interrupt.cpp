#include "moe/Support/Interrupt.h"

#include <csignal>
#include <pthread.h>

namespace moe {

static std::recursive_mutex mutex;
static sigset_t interrupts;

/// Never destroyed, since an interrupt may come during exit.
static std::list<std::function<void()>> &pendingActions() {
  static auto *actions = new std::list<std::function<void()>>;
  return *actions;
}

/// A thread, unlike a signal handler, may take locks and allocate.
static void *awaitInterrupt(void *) {
  int number = 0;
  sigwait(&interrupts, &number);
  auto held = delayInterrupts();
  for (const std::function<void()> &action : pendingActions())
    action();
  std::signal(number, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &interrupts, nullptr);
  std::raise(number);
  return nullptr;
}

void cleanUpOnInterrupt() {
  sigemptyset(&interrupts);
  for (int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction current = {};
    sigaction(number, nullptr, &current);
    if (current.sa_handler != SIG_IGN) // As under nohup.
      sigaddset(&interrupts, number);
  }
  // With SIGXFSZ blocked, a write past `ulimit -f` is an ordinary error.
  sigset_t blocked = interrupts;
  sigaddset(&blocked, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  pthread_t thread = {};
  if (pthread_create(&thread, nullptr, awaitInterrupt, nullptr) == 0)
    pthread_detach(thread);
  else
    pthread_sigmask(SIG_UNBLOCK, &interrupts, nullptr);
}

std::unique_lock<std::recursive_mutex> delayInterrupts() {
  return std::unique_lock(mutex);
}

Cleanup::Cleanup(std::function<void()> action) {
  auto held = delayInterrupts();
  pendingActions().push_front(std::move(action));
  this->action = pendingActions().begin();
}

Cleanup::~Cleanup() {
  auto held = delayInterrupts();
  (*action)();
  pendingActions().erase(action);
}

void Cleanup::cancel() {
  auto held = delayInterrupts();
  *action = [] {};
}

} // namespace moe
