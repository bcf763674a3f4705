// Stacks that take turns on one thread. swapcontext would make a system call
// for each switch, and a GEMM switches millions of times.

#ifndef MOE_TEST_EXECUTOR_FIBER_H
#define MOE_TEST_EXECUTOR_FIBER_H

#include <cstdint>

extern "C" void moeSwitchStacks(void **saved, void *next);

namespace moe::executor {

class Fiber {
public:
  Fiber() = default;
  Fiber(const Fiber &) = delete;
  Fiber &operator=(const Fiber &) = delete;
  ~Fiber();

  /// The next switch to this fiber calls `entry`, which must not return. What
  /// the fiber ran before is abandoned.
  void restart(void (*entry)());
  /// Called on this fiber. One that was never restarted is the thread itself.
  void switchTo(Fiber &next) { moeSwitchStacks(&top, next.top); }
  bool holds(uintptr_t address) const;

private:
  void *top = nullptr;
  char *stack = nullptr;
};

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_FIBER_H
