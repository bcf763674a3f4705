#include "CostModel.h"
#include "Ranges.h"
#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"
#include "moe/Schedule/Passes.h"
#include "moe/Schedule/TuningKey.h"

#include <set>

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_ASSIGNSCHEDULESPASS
#include "moe/Schedule/Passes.h.inc"

namespace {

SmallVector<int64_t> listVariantEnds(const CostModel &model,
                                     int64_t maxTokens) {
  std::set<int64_t> ends{maxTokens};
  for (int64_t end : model.getVariantEnds())
    if (end >= 1 && end < maxTokens)
      ends.insert(end);
  return {ends.begin(), ends.end()};
}

ScheduleAttr chooseSchedule(Operation *op, const CostModel &model,
                            int64_t start, ArrayRef<int64_t> ends) {
  SmallVector<RangeAttr> ranges;
  for (int64_t end : ends)
    appendRange(ranges, end,
                model.chooseKernel(op, std::exchange(start, end + 1), end));
  return ScheduleAttr::get(op->getContext(), ranges);
}

class AssignSchedules : public impl::AssignSchedulesPassBase<AssignSchedules> {
public:
  using Base::Base;

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module) {
    const Target *target = requireTarget(module);
    if (!target)
      return failure();
    Result<int64_t> tokens = findMaxTokens(module);
    if (!tokens)
      return emitError(module.getLoc(), tokens.error().message);
    auto operands = StringSwitch<std::optional<Schedule::Gemm>>(gemm)
                        .Case("", Schedule::Gemm::Fastest)
                        .Case("floats", Schedule::Gemm::Floats)
                        .Case("integers", Schedule::Gemm::Integers)
                        .Case("fp8", Schedule::Gemm::Fp8)
                        .Default(std::nullopt);
    if (!operands)
      return emitError(module.getLoc())
             << "gemm must be integers, floats or fp8, but is '" << gemm << "'";
    Schedule requested{matvecTokens, matvecWarps, tileHeight, batchInvariant,
                       *operands};
    if (Status legal = checkSchedule(requested); !legal)
      return emitError(module.getLoc(), legal.error().message);
    Result<TuningTable> table =
        tuning.empty() ? TuningTable() : readTuningTable(tuning);
    if (!table)
      return emitError(module.getLoc(), table.error().message);

    module->setAttr(kMaxTokensAttr, Builder(module).getI64IntegerAttr(*tokens));
    for (auto function : module.getOps<func::FuncOp>())
      if (failed(assign(function, *target, *tokens,
                        fillIn(requested, lookUp(*table, function, *target)))))
        return failure();
    return success();
  }

  Result<int64_t> findMaxTokens(ModuleOp module) const {
    constexpr int64_t standard = 512;
    std::optional<int64_t> own = getMaxTokens(module);
    if (maxTokens == 0)
      return own.value_or(standard);
    if (maxTokens < 1 || maxTokens > INT32_MAX)
      return makeError("the maximum token count must be from 1 to ", INT32_MAX,
                       ", but is ", maxTokens.getValue());
    if (own && *own != maxTokens)
      return makeError("the module is scheduled for up to ", *own,
                       " tokens, and not for ", maxTokens.getValue(),
                       "; start again from the fused IR");
    return maxTokens.getValue();
  }

  /// Warns once of each missing entry.
  Schedule lookUp(TuningTable &table, func::FuncOp function,
                  const Target &target) const {
    std::optional<TuningKey> key = findTuningKey(function, target);
    if (tuning.empty() || !key)
      return {};
    auto [entry, isMissing] = table.try_emplace(*key);
    if (isMissing)
      emitWarning(function.getLoc())
          << "the tuning table has no entry for " << toString(*key)
          << "; using the defaults";
    return entry->second;
  }

  LogicalResult assign(func::FuncOp function, const Target &target,
                       int64_t tokens, const Schedule &numbers) {
    if (Operation *mixer = batchInvariant ? findTokenMixer(function) : nullptr)
      return emitError(mixer->getLoc())
             << "this graph cannot be batch invariant, because "
             << mixer->getName().getStringRef() << " mixes tokens";
    std::unique_ptr<CostModel> model =
        target.isGPU() ? createGpuCostModel(function, target, numbers)
                       : createCpuCostModel(target);
    std::optional<int64_t> fixed = getFixedTokens(function);
    SmallVector<int64_t> ends =
        fixed ? SmallVector<int64_t>{*fixed} : listVariantEnds(*model, tokens);
    if (!function->hasAttr(kVariantEndsAttr))
      function->setAttr(kVariantEndsAttr,
                        DenseI64ArrayAttr::get(&getContext(), ends));
    return forEachProduct(function, target, [&](Operation *op) {
      if (!getSchedule(op))
        op->setAttr(kScheduleAttr,
                    chooseSchedule(op, *model, fixed.value_or(1), ends));
      else if (batchInvariant)
        return LogicalResult(
            op->emitOpError("already has a schedule, which may not be batch "
                            "invariant; remove it"));
      return checkSchedule(op, target, tokens);
    });
  }
};

} // namespace
} // namespace moe
