#include "VerifyOverlap.h"

#include "moe/Dialect/Kern/Kernel.h"
#include "moe/Dialect/Plan/PlanOps.h"

using namespace mlir;

namespace moe::plan {

/// Before a variant's first launch runs the caller's own work, or the last
/// launch of another layer or chunk. Only weights are safe from that.
static bool mayWrite(LaunchOp previous, Value memory) {
  if (!previous)
    return !memory.getDefiningOp<WeightOp>();
  return llvm::any_of(
      llvm::enumerate(previous.getArguments()), [&](auto argument) {
        return argument.value() == memory &&
               previous.getAccess(argument.index()) != Access::Read;
      });
}

static LogicalResult check(LaunchOp launch, LaunchOp previous,
                           const kern::EarlyAccess &access) {
  Value memory = launch.getArguments()[access.operand];
  if (access.onlyReads && !mayWrite(previous, memory))
    return success();
  InFlightDiagnostic error = launch.emitOpError()
                             << (access.onlyReads ? "reads '" : "may write '")
                             << getMemoryName(memory)
                             << "' before its kern.await_predecessor";
  if (access.onlyReads)
    error << ", while " << (previous ? "the previous launch" : "the caller")
          << " may still write it";
  error.attachNote(access.op->getLoc()) << "accessed here";
  return error;
}

LogicalResult verifyOverlap(ModuleOp module) {
  SymbolTableCollection symbols;
  DenseMap<Attribute, SmallVector<kern::EarlyAccess>> known;
  for (auto program : module.getOps<ProgramOp>()) {
    for (auto variant : program.getOps<VariantOp>()) {
      DenseMap<Device, LaunchOp> latest;
      for (auto launch : variant.getOps<LaunchOp>()) {
        LaunchOp &previous = latest[launch.getDevice()];
        auto [entry, isNew] = known.try_emplace(launch.getKernel());
        if (auto kernel = symbols.lookupSymbolIn<func::FuncOp>(
                module, launch.getKernel());
            isNew && kernel)
          entry->second = kern::findEarlyAccesses(kernel);
        for (const kern::EarlyAccess &access : entry->second)
          if (access.operand < launch.getArguments().size() &&
              failed(check(launch, previous, access)))
            return failure();
        previous = launch;
      }
    }
  }
  return success();
}

} // namespace moe::plan
