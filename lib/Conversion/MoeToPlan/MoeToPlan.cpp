#include "Analysis.h"
#include "ProgramBuilder.h"
#include "moe/Conversion/MoeToPlan/TargetLowering.h"
#include "moe/Conversion/MoeToPlan/TuningKey.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Kern/KernOps.h"
#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/KernelGen/CurrentTarget.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <set>

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_MOETOPLANPASS
#include "moe/Conversion/Passes.h.inc"

static std::unique_ptr<TargetLowering> getLowering(const Target &target,
                                                   const Schedule &schedule) {
  if (target.family == Target::Family::CPU)
    return createCpuLowering();
  return target.has(Target::Warpgroups) ? createHopperLowering(schedule)
                                        : createPortableGpuLowering(schedule);
}

static void eraseUnusedOps(func::FuncOp function) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

namespace {

class ModuleLowering {
public:
  ModuleLowering(ModuleOp module, const Target &target, int64_t maxTokens)
      : builder(OpBuilder::atBlockEnd(module.getBody())), target(target),
        maxTokens(maxTokens),
        kernels(ModuleOp::create(builder, module.getLoc(),
                                 plan::kernelsModuleName)) {}

  LogicalResult addLayer(func::FuncOp function,
                         const TargetLowering &lowering) {
    auto attribute = function->getAttrOfType<IntegerAttr>(kLayerAttr);
    int64_t index =
        attribute ? attribute.getInt() : static_cast<int64_t>(layers.size());
    if (!layers.insert(index).second)
      return emitError(function.getLoc())
             << "two functions are layer " << index << "; give each its own "
             << kLayerAttr;

    Fingerprint fingerprint = takeFingerprint(function);
    Shared &shared = programs[fingerprint.text];
    if (!shared.program &&
        failed(addProgram(function, lowering, fingerprint, shared)))
      return failure();
    SmallVector<Attribute> tensors;
    for (size_t position : shared.tensorOfWeight)
      tensors.push_back(fingerprint.tensors[position]);
    plan::LayerOp::create(builder, function.getLoc(), index,
                          shared.program.getSymName(),
                          builder.getArrayAttr(tensors));
    return success();
  }

private:
  struct Shared {
    plan::ProgramOp program;
    /// For each of its weights, a position in `Fingerprint::tensors`.
    SmallVector<size_t> tensorOfWeight;
  };

  LogicalResult addProgram(func::FuncOp function,
                           const TargetLowering &lowering,
                           const Fingerprint &fingerprint, Shared &shared) {
    shared.program = plan::ProgramOp::create(
        builder, function.getLoc(),
        "program" + std::to_string(programs.size() - 1), /*workspace=*/nullptr);
    shared.program.getBodyRegion().emplaceBlock();
    if (Operation *mixer = findTokenMixer(function))
      shared.program->setAttr(plan::mixesTokensAttrName,
                              mixer->getName().getIdentifier());

    std::set<int64_t> ends{maxTokens};
    for (int64_t start : lowering.getVariantStarts(function))
      if (start > 1 && start <= maxTokens)
        ends.insert(start - 1);
    ProgramBuilder program(function, shared.program, target, kernels);
    for (int64_t start = 1; int64_t end : ends) {
      plan::VariantOp variant =
          program.addVariant(std::exchange(start, end + 1), end);
      if (failed(PlanBuilder(program, variant, lowering).lowerFunction()))
        return failure();
    }

    DenseMap<StringAttr, size_t> positions;
    for (auto [position, tensor] : llvm::enumerate(fingerprint.tensors))
      positions[tensor] = position;
    for (plan::WeightOp weight : shared.program.getOps<plan::WeightOp>())
      shared.tensorOfWeight.push_back(positions.lookup(weight.getNameAttr()));
    return success();
  }

  OpBuilder builder;
  const Target &target;
  int64_t maxTokens;
  KernelTable kernels;
  llvm::StringMap<Shared> programs;
  std::set<int64_t> layers;
};

/// Gives each layer the requested schedule, completed from a tuning table.
class ScheduleChooser {
public:
  static Result<ScheduleChooser> create(const Schedule &requested,
                                        const std::string &tablePath) {
    MOE_TRY(checkSchedule(requested));
    ScheduleChooser chooser;
    chooser.requested = requested;
    if (!tablePath.empty()) {
      Result<TuningTable> table = readTuningTable(tablePath);
      MOE_TRY(table);
      chooser.table = std::move(*table);
    }
    return chooser;
  }

  Schedule choose(func::FuncOp function, const Target &target) {
    std::optional<TuningKey> key = findTuningKey(function, target);
    if (!table || !key)
      return requested;
    auto [entry, isMissing] = table->try_emplace(*key);
    if (isMissing)
      emitWarning(function.getLoc())
          << "the tuning table has no entry for " << toString(*key)
          << "; using the defaults";
    return fillIn(requested, entry->second);
  }

private:
  Schedule requested;
  std::optional<TuningTable> table;
};

class MoeToPlan : public impl::MoeToPlanPassBase<MoeToPlan> {
public:
  using Base::Base;

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult lower(ModuleOp module) {
    Result<const Target *> found = findTarget(target.getValue());
    if (!found)
      return emitError(module.getLoc(), found.error().message);
    if (maxTokens < 1 || maxTokens > INT32_MAX)
      return emitError(module.getLoc())
             << "the maximum token count must be from 1 to " << INT32_MAX
             << ", but is " << maxTokens.getValue();
    Result<ScheduleChooser> schedules = ScheduleChooser::create(
        {matvecTokens, matvecWarps, tileHeight, batchInvariant}, tuning);
    if (!schedules)
      return emitError(module.getLoc(), schedules.error().message);

    SmallVector<func::FuncOp> functions;
    for (Operation &op : module.getOps()) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (!function)
        return emitError(op.getLoc())
               << "expected a function of moe ops, but found '" << op.getName()
               << "'";
      if (function.getBody().hasOneBlock())
        eraseUnusedOps(function);
      if (failed(checkCompilable(function, maxTokens)))
        return failure();
      if (Operation *mixer =
              batchInvariant ? findTokenMixer(function) : nullptr)
        return emitError(mixer->getLoc())
               << "this graph cannot be batch invariant, because "
               << mixer->getName().getStringRef() << " mixes tokens";
      functions.push_back(function);
    }
    if (functions.empty())
      return emitError(module.getLoc(), "there is no function to compile");

    gen::TargetScope scope(**found);
    ModuleLowering layers(module, **found, maxTokens);
    for (func::FuncOp function : functions) {
      std::unique_ptr<TargetLowering> lowering =
          plainKernels
              ? std::make_unique<TargetLowering>()
              : getLowering(**found, schedules->choose(function, **found));
      if (failed(layers.addLayer(function, *lowering)))
        return failure();
      function.erase();
    }
    return success();
  }
};

} // namespace
} // namespace moe
