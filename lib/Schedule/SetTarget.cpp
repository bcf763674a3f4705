#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Schedule/Passes.h"

namespace moe {

#define GEN_PASS_DEF_SETTARGETPASS
#include "moe/Schedule/Passes.h.inc"

namespace {

struct SetTarget : impl::SetTargetPassBase<SetTarget> {
  using Base::Base;

  void runOnOperation() override {
    if (target.empty() && lookUpTarget(getOperation()))
      return;
    if (failed(
            setTarget(getOperation(), target.empty() ? "cpu" : target.c_str())))
      signalPassFailure();
  }
};

} // namespace
} // namespace moe
