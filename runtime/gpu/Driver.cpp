#include "gpu/Driver.h"

using namespace moe;
using gpu::Driver;

const Result<const Driver *> &Driver::get(moe_device kind) {
  if (kind == MOE_HIP) {
    static const Result<const Driver *> hip = loadHipDriver();
    return hip;
  }
  static const Result<const Driver *> cuda = loadCudaDriver();
  return cuda;
}

Status Driver::check(int code, const char *action, const char *subject) const {
  if (code == 0)
    return {};
  return makeError("cannot ", action, subject, ": ", describeFailure(code));
}
