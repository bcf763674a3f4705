#include "Analysis.h"
#include "ProgramBuilder.h"
#include "moe/Conversion/Passes.h"
#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"
#include "moe/Schedule/HostShare.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <set>

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_CONVERTMOETOPLANPASS
#include "moe/Conversion/Passes.h.inc"

namespace {

class ModuleLowering {
public:
  ModuleLowering(ModuleOp module, const Target &target, int64_t maxTokens,
                 bool plainKernels)
      : builder(OpBuilder::atBlockEnd(module.getBody())), target(target),
        maxTokens(maxTokens), plainKernels(plainKernels),
        kernels(addKernelsModule(module)) {}

  LogicalResult addLayer(func::FuncOp function) {
    auto attribute = function->getAttrOfType<IntegerAttr>(kLayerAttr);
    int64_t index =
        attribute ? attribute.getInt() : static_cast<int64_t>(layers.size());
    if (!layers.insert(index).second)
      return emitError(function.getLoc())
             << "two functions are layer " << index << "; give each its own "
             << kLayerAttr;

    Fingerprint fingerprint = takeFingerprint(function);
    Shared &shared = programs[fingerprint.text];
    if (!shared.program && failed(addProgram(function, fingerprint, shared)))
      return failure();
    SmallVector<Attribute> tensors;
    for (size_t position : shared.tensorOfWeight)
      tensors.push_back(fingerprint.tensors[position]);
    plan::LayerOp::create(builder, function.getLoc(), index,
                          shared.program.getSymName(),
                          builder.getArrayAttr(tensors));
    for (auto sort : function.getOps<SortOp>())
      if (sort->hasAttr(kSharedAttr) && target.isGPU() && !plainKernels)
        addHostLayer(*HostShare::find(sort), index);
    return success();
  }

private:
  struct Shared {
    plan::ProgramOp program;
    /// For each of its weights, a position in `Fingerprint::tensors`.
    SmallVector<size_t> tensorOfWeight;
  };

  /// It comes last, so that a printed plan starts with its few lines.
  ModuleOp addKernelsModule(ModuleOp module) {
    auto added =
        ModuleOp::create(builder, module.getLoc(), plan::kernelsModuleName);
    added->setAttr(kTargetAttr, module->getAttr(kTargetAttr));
    builder.setInsertionPoint(added);
    return added;
  }

  void addHostLayer(const HostShare &share, int64_t index) {
    if (!host) {
      host =
          ModuleOp::create(builder, share.sort.getLoc(), plan::hostModuleName);
      builder.setInsertionPoint(host);
      host->setAttr(kTargetAttr, TargetAttr::get(host.getContext(), "cpu"));
      host->setAttr(kMaxTokensAttr,
                    builder.getI64IntegerAttr(HostShare::mostRows));
    }
    func::FuncOp function = share.extract();
    function->setAttr(kLayerAttr, builder.getI64IntegerAttr(index));
    host.push_back(function);
  }

  LogicalResult addProgram(func::FuncOp function,
                           const Fingerprint &fingerprint, Shared &shared) {
    shared.program = plan::ProgramOp::create(
        builder, function.getLoc(),
        "program" + std::to_string(programs.size() - 1), /*workspace=*/nullptr);
    shared.program.getBodyRegion().emplaceBlock();
    if (Operation *mixer = findTokenMixer(function))
      shared.program->setAttr(plan::mixesTokensAttrName,
                              mixer->getName().getIdentifier());

    ProgramBuilder program(function, shared.program, target, kernels);
    SmallVector<int64_t> ends = findVariantEnds(function, maxTokens);
    if (std::optional<int64_t> tokens = getFixedTokens(function)) {
      shared.program->setAttr(plan::fixedTokensAttrName,
                              builder.getI64IntegerAttr(*tokens));
      ends = {maxTokens};
    }
    for (int64_t start = 1; int64_t end : ends) {
      plan::VariantOp variant =
          program.addVariant(std::exchange(start, end + 1), end);
      if (failed(PlanBuilder(program, variant, plainKernels).lowerFunction()))
        return failure();
    }

    DenseMap<StringAttr, size_t> positions;
    for (auto [position, tensor] : llvm::enumerate(fingerprint.tensors))
      positions[tensor] = position;
    for (plan::WeightOp weight : shared.program.getOps<plan::WeightOp>())
      shared.tensorOfWeight.push_back(positions.lookup(weight.getNameAttr()));
    return success();
  }

  ModuleOp host;
  OpBuilder builder;
  const Target &target;
  int64_t maxTokens;
  bool plainKernels;
  KernelTable kernels;
  llvm::StringMap<Shared> programs;
  std::set<int64_t> layers;
};

class MoeToPlan : public impl::ConvertMoeToPlanPassBase<MoeToPlan> {
public:
  using Base::Base;

  void runOnOperation() override {
    if (failed(lower(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult lower(ModuleOp module) {
    const Target *target = requireTarget(module);
    std::optional<int64_t> maxTokens =
        target ? requireMaxTokens(module) : std::nullopt;
    if (!maxTokens)
      return failure();
    SmallVector<func::FuncOp> functions;
    for (Operation &op : module.getOps()) {
      auto function = dyn_cast<func::FuncOp>(op);
      if (!function)
        return emitError(op.getLoc())
               << "expected a function of moe ops, but found '" << op.getName()
               << "'";
      eraseUnusedOps(function);
      if (failed(checkCompilable(function, *maxTokens)) ||
          failed(checkDecisions(function, *target, *maxTokens)))
        return failure();
      functions.push_back(function);
    }
    if (functions.empty())
      return emitError(module.getLoc(), "there is no function to compile");

    ModuleLowering layers(module, *target, *maxTokens, plainKernels);
    for (func::FuncOp function : functions) {
      if (failed(layers.addLayer(function)))
        return failure();
      function.erase();
    }
    return success();
  }
};

} // namespace
} // namespace moe
