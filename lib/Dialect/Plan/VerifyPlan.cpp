// Replays each variant and tracks whose bytes the workspace holds. It knows
// nothing of the planner, and computes no lifetimes.

#include "VerifyDevices.h"
#include "VerifyOverlap.h"
#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Dialect/Plan/Passes.h"
#include "moe/Dialect/Plan/PlanOps.h"

#include "llvm/Support/CheckedArithmetic.h"

#include <map>

using namespace mlir;
using namespace moe::plan;

namespace moe::plan {
#define GEN_PASS_DEF_VERIFYPLANPASS
#include "moe/Dialect/Plan/Passes.h.inc"
} // namespace moe::plan

namespace {

/// A buffer's bytes at the variant's fewest and most tokens.
struct Extent {
  std::array<int64_t, 2> begin;
  std::array<int64_t, 2> end;

  /// Addresses are linear in T, so this holds between the two ends as well.
  bool isBelow(const Extent &other) const {
    return end[0] <= other.begin[0] && end[1] <= other.begin[1];
  }
};

class Replay {
public:
  Replay(VariantOp variant, Affine bound, int64_t alignment)
      : variant(variant), bound(bound), alignment(alignment) {}

  LogicalResult run() {
    for (CacheOp cache : variant.getParentOp().getOps<CacheOp>())
      written.insert_range(ValueRange{cache.getDirectory(), cache.getHistory(),
                                      cache.getMailbox()});
    for (BufferOp buffer : variant.getOps<BufferOp>())
      if (failed(locate(buffer)))
        return failure();
    for (LaunchOp launch : variant.getOps<LaunchOp>())
      if (failed(replay(launch)))
        return failure();
    for (OutputOp output : variant.getParentOp().getOps<OutputOp>())
      if (!written.contains(output))
        return variant.emitOpError()
               << "never writes the output '" << output.getName() << "'";
    return success();
  }

private:
  LogicalResult locate(BufferOp buffer) {
    if (!buffer.getOffsetAttr())
      return buffer.emitOpError("has no offset; run --plan-workspace first");
    Affine offset = buffer.getOffsetAttr().getValue();
    if (offset.fixed % alignment != 0 || offset.perToken % alignment != 0)
      return buffer.emitOpError()
             << "is not aligned to " << alignment << " bytes";
    Extent &extent = extents[buffer];
    std::array ends{variant.getMinTokens(), variant.getMaxTokens()};
    for (auto [i, tokens] : llvm::enumerate(ends)) {
      extent.begin[i] = offset.at(tokens);
      std::optional<int64_t> end = llvm::checkedAdd(
          extent.begin[i], buffer.getSize().getValue().at(tokens));
      if (!end)
        return buffer.emitOpError("ends beyond 64 bits");
      if (*end > bound.at(tokens))
        return buffer.emitOpError()
               << "ends at byte " << *end << " for " << tokens
               << " tokens, but the workspace has " << bound.at(tokens);
      extent.end[i] = *end;
    }
    return success();
  }

  /// Evicts whatever the buffer overlaps. The residents are ordered alike at
  /// both ends, so those are its neighbours.
  void store(BufferOp buffer, LaunchOp launch) {
    const Extent &extent = extents[buffer];
    if (extent.begin[1] == extent.end[1])
      return;
    auto evict = [&](auto resident) {
      if (resident->second != buffer)
        overwrittenBy[resident->second] = {buffer, launch};
      return residents.erase(resident);
    };
    auto next = residents.lower_bound(extent.begin[1]);
    while (next != residents.end() && !extent.isBelow(extents[next->second]))
      next = evict(next);
    while (next != residents.begin() &&
           !extents[std::prev(next)->second].isBelow(extent))
      evict(std::prev(next));
    residents.emplace_hint(next, extent.begin[1], buffer);
  }

  LogicalResult checkWritten(LaunchOp launch, Value memory, StringRef verb) {
    if (written.contains(memory) ||
        isa<InputOp, WeightOp>(memory.getDefiningOp()))
      return success();
    return launch.emitOpError() << verb << " '" << getMemoryName(memory)
                                << "', which no earlier launch has written";
  }

  LogicalResult replay(LaunchOp launch) {
    for (Value memory : launch.getKept())
      if (failed(checkWritten(launch, memory, "keeps")))
        return failure();
    for (auto [index, memory] : llvm::enumerate(launch.getArguments())) {
      Access access = launch.getAccess(index);
      if (access == Access::Read &&
          failed(checkWritten(launch, memory, "reads")))
        return failure();
      if (access == Access::Scratch && memory.getDefiningOp<CacheOp>())
        return launch.emitOpError() << "uses '" << getMemoryName(memory)
                                    << "' as scratch, but later runs need it";
      // A write may be partial, so only scratch forgives an earlier loss.
      if (access == Access::Scratch)
        overwrittenBy.erase(memory);
    }

    // A kernel's loads and stores have no order, so every store comes first.
    for (auto [index, memory] : llvm::enumerate(launch.getArguments())) {
      Access access = launch.getAccess(index);
      if (access == Access::Read)
        continue;
      if (access == Access::Write)
        written.insert(memory);
      else
        written.erase(memory);
      if (auto buffer = memory.getDefiningOp<BufferOp>())
        store(buffer, launch);
    }
    for (Value memory : launch->getOperands()) {
      auto loss = overwrittenBy.find(memory);
      if (loss == overwrittenBy.end())
        continue;
      auto [buffer, writer] = loss->second;
      InFlightDiagnostic error = launch.emitOpError()
                                 << "needs '" << getMemoryName(memory)
                                 << "', but '" << buffer.getName()
                                 << "' overwrites it";
      error.attachNote(writer.getLoc()) << "written here";
      return error;
    }
    return success();
  }

  VariantOp variant;
  Affine bound;
  int64_t alignment;
  DenseMap<Value, Extent> extents;
  DenseSet<Value> written;
  /// The buffers whose bytes are intact, by their offset at the most tokens.
  std::map<int64_t, BufferOp> residents;
  DenseMap<Value, std::pair<BufferOp, LaunchOp>> overwrittenBy;
};

class VerifyPlan : public moe::plan::impl::VerifyPlanPassBase<VerifyPlan> {
public:
  using Base::Base;

  void runOnOperation() override {
    if (alignment < 0) {
      emitError(getOperation().getLoc(), "the alignment must be positive");
      return signalPassFailure();
    }
    const moe::Target *target = moe::lookUpTarget(getOperation());
    int64_t bytes = alignment ? alignment : target ? target->alignment : 16;
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      if (failed(verify(program, bytes)))
        return signalPassFailure();
    if (failed(verifyOverlap(getOperation())))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }

private:
  static LogicalResult verify(ProgramOp program, int64_t alignment) {
    AffineAttr bound = program.getWorkspaceAttr();
    if (!bound)
      return program.emitOpError(
          "has no workspace; run --plan-workspace first");
    for (VariantOp variant : program.getOps<VariantOp>())
      if (failed(verifyDevices(variant)) ||
          failed(Replay(variant, bound.getValue(), alignment).run()))
        return failure();
    return success();
  }
};

} // namespace
