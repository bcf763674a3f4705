#include "gpu/Driver.h"

using namespace moe;
using gpu::Driver;

Result<const Driver *> Driver::get(moe_device kind) {
  return kind == MOE_HIP ? runtime::loadOnce<const Driver *, loadHipDriver>()
                         : runtime::loadOnce<const Driver *, loadCudaDriver>();
}

Status Driver::check(int code, const char *action, const char *subject) const {
  if (code == 0)
    return {};
  return makeError("cannot ", action, subject, ": ",
                   code == inheritedError ? runtime::inheritedReason
                                          : describeFailure(code));
}
