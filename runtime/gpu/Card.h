#ifndef MOE_RUNTIME_GPU_CARD_H
#define MOE_RUNTIME_GPU_CARD_H

#include "gpu/Driver.h"

namespace moe::gpu {

/// One GPU, as the vendor's runtime API sees it too, so that the caller's
/// pointers and streams are valid on it.
class Card {
public:
  explicit Card(const Driver &driver) : driver(driver) {}
  Card(const Card &) = delete;
  Card &operator=(const Card &) = delete;
  ~Card() {
    if (binding.context && !driver.isInherited())
      driver.release(binding);
  }

  Status open(int ordinal) {
    binding.ordinal = ordinal;
    MOE_TRY(driver.check(driver.deviceGet(&binding.device, ordinal),
                         "find the GPU"));
    return driver.check(driver.retain(binding), "open the GPU");
  }

  int ordinal() const { return binding.ordinal; }
  int device() const { return binding.device; }

  /// Calls a driver function on this GPU, and leaves the thread's own choice of
  /// GPU as it was.
  template <typename Callee, typename... Arguments>
  int call(Callee callee, Arguments... arguments) const {
    if (driver.isInherited())
      return Driver::inheritedError;
    Binding previous;
    if (int code = driver.enter(binding, previous))
      return code;
    int code = callee(arguments...);
    driver.leave(binding, previous);
    return code;
  }

private:
  const Driver &driver;
  Binding binding;
};

} // namespace moe::gpu

#endif // MOE_RUNTIME_GPU_CARD_H
