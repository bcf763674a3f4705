// Leaves nothing behind when a tool is interrupted.

#ifndef MOE_SUPPORT_INTERRUPT_H
#define MOE_SUPPORT_INTERRUPT_H

#include <functional>
#include <list>
#include <mutex>

namespace moe {

/// From now on SIGINT, SIGTERM, SIGHUP and SIGQUIT run every `Cleanup`, the
/// newest first, before they end the process. Tools call this before they
/// start any thread. A library leaves signals to its host.
void cleanUpOnInterrupt();

/// An interrupt waits while this is held. Hold it from making a thing until its
/// `Cleanup` exists, and around steps that must not be parted.
[[nodiscard]] std::unique_lock<std::recursive_mutex> delayInterrupts();

/// Runs `action` when destroyed, or on an interrupt before that.
class Cleanup {
public:
  explicit Cleanup(std::function<void()> action);
  Cleanup(const Cleanup &) = delete;
  Cleanup &operator=(const Cleanup &) = delete;
  ~Cleanup();

  /// The action is no longer needed.
  void cancel();

private:
  std::list<std::function<void()>>::iterator action;
};

} // namespace moe

#endif // MOE_SUPPORT_INTERRUPT_H
