#ifndef MOE_RUNTIME_CPU_SPIN_H
#define MOE_RUNTIME_CPU_SPIN_H

namespace moe::cpu {

/// Leaves the core to its other hardware thread for a moment.
inline void pauseInSpin() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

} // namespace moe::cpu

#endif // MOE_RUNTIME_CPU_SPIN_H
