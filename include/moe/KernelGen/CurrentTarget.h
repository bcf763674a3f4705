// The target that kernels are being generated for on this thread.

#ifndef MOE_KERNELGEN_CURRENTTARGET_H
#define MOE_KERNELGEN_CURRENTTARGET_H

#include "moe/Target/Target.h"

namespace moe::gen {

/// Makes `target` the current one, for as long as it lives.
class TargetScope {
public:
  explicit TargetScope(const Target &target);
  TargetScope(const TargetScope &) = delete;
  TargetScope &operator=(const TargetScope &) = delete;
  ~TargetScope();

private:
  const Target *outer;
};

const Target &target();

} // namespace moe::gen

#endif // MOE_KERNELGEN_CURRENTTARGET_H
