#include "gpu/Driver.h"

#include <atomic>

using namespace moe;
using gpu::Driver;

static const char *const inheritedReason =
    "this process was forked after the GPU's driver had started; fork earlier, "
    "or start a new program";

template <Result<const Driver *> (*load)()>
static Result<const Driver *> loadOnce() {
  // Set before the loading starts, since a child that is forked meanwhile would
  // wait for it to end.
  constexpr unsigned none = ~0U;
  static std::atomic<unsigned> owner = none;
  static std::atomic<bool> hasFailed = false;
  unsigned first = none;
  if (!owner.compare_exchange_strong(first, runtime::forkGeneration) &&
      first != runtime::forkGeneration && !hasFailed)
    return Error{inheritedReason};
  static const Result<const Driver *> driver = load();
  hasFailed = !driver;
  return driver;
}

Result<const Driver *> Driver::get(moe_device kind) {
  return kind == MOE_HIP ? loadOnce<loadHipDriver>()
                         : loadOnce<loadCudaDriver>();
}

Status Driver::check(int code, const char *action, const char *subject) const {
  if (code == 0)
    return {};
  return makeError("cannot ", action, subject, ": ",
                   code == inheritedError ? inheritedReason
                                          : describeFailure(code));
}
