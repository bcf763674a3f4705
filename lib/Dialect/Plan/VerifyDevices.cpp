#include "VerifyDevices.h"

using namespace mlir;

namespace moe::plan {

static bool isMailbox(Value memory) {
  auto cache = memory.getDefiningOp<CacheOp>();
  return cache && memory == cache.getMailbox();
}

static bool writesMailbox(LaunchOp launch) {
  return llvm::any_of(llvm::enumerate(launch.getArguments()), [&](auto entry) {
    return isMailbox(entry.value()) &&
           launch.getAccess(entry.index()) != Access::Read;
  });
}

/// The caller's work may still own the ports and the workspace.
static LogicalResult verifyOnLink(LaunchOp launch, bool targetUsedCache) {
  for (Value memory : launch->getOperands())
    if (!isa<CacheOp, WeightOp>(memory.getDefiningOp()) || isMailbox(memory))
      return launch.emitOpError()
             << "is on the link, which may start before the run, so it cannot "
                "use '"
             << getMemoryName(memory) << "'";
  if (targetUsedCache)
    return launch.emitOpError(
        "is on the link, so it must precede the target's use of the cache");
  return success();
}

static LogicalResult verifyOnHost(LaunchOp launch, bool isRequested) {
  if (launch->getNumOperands() != 1 || !writesMailbox(launch))
    return launch.emitOpError("is on the host, so it takes only the mailbox");
  if (!isRequested)
    return launch.emitOpError(
        "is on the host, but no launch has filled the mailbox");
  return success();
}

LogicalResult verifyDevices(VariantOp variant) {
  bool targetUsedCache = false;
  LaunchOp request;
  auto reportUnanswered = [&] {
    return request.emitOpError(
        "fills the mailbox, but no launch on the host follows");
  };
  for (LaunchOp launch : variant.getOps<LaunchOp>()) {
    if (launch.getDevice() == Device::Target) {
      if (request && llvm::any_of(launch.getArguments(), isMailbox))
        return reportUnanswered();
      request = writesMailbox(launch) ? launch : request;
      targetUsedCache |= llvm::any_of(launch.getArguments(), [](Value memory) {
        return memory.getDefiningOp<CacheOp>();
      });
      continue;
    }
    if (failed(launch.getDevice() == Device::Link
                   ? verifyOnLink(launch, targetUsedCache)
                   : verifyOnHost(launch, std::exchange(request, {}))))
      return failure();
    if (!findWaiter(launch))
      return launch.emitOpError()
             << "is on the " << stringifyDevice(launch.getDevice())
             << ", and no launch waits for it";
  }
  return request ? reportUnanswered() : success();
}

} // namespace moe::plan
