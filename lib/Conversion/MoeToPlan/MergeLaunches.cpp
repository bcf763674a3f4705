// Merges the independent launches of a variant for a single token count.

#include "moe/Artifact/Spirv.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Dialect/Plan/PlanOps.h"
#include "moe/KernelGen/Builder/Builder.h"
#include "moe/Support/Grid.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_MERGELAUNCHESPASS
#include "moe/Conversion/Passes.h.inc"

namespace {

using gen::Val;
using plan::LaunchOp;
using Wave = SmallVector<LaunchOp>;

/// Keeps a merged kernel's code and parameters small.
constexpr size_t mostLaunchesInWave = 4;
/// A longer batch has kernels that need all their registers.
constexpr int64_t mostMergedTokens = 16;

int64_t blocksOf(LaunchOp launch, int64_t tokens) {
  plan::Grid grid = launch.getGridAttr().getValue();
  return countBlocks(tokens, grid.perToken, grid.divisor, grid.multiplier,
                     grid.fixed);
}

/// A buffer, and a `plan::Access`.
using Operand = std::pair<Value, int32_t>;

SmallVector<Operand> listOperands(LaunchOp launch) {
  SmallVector<Operand> operands;
  for (auto [memory, access] :
       llvm::zip(launch.getArguments(), launch.getAccesses()))
    operands.emplace_back(memory, access);
  return operands;
}

SetVector<Operand> listOperands(const Wave &wave) {
  SetVector<Operand> operands;
  for (LaunchOp launch : wave)
    operands.insert_range(listOperands(launch));
  return operands;
}

/// Emits `kernel` as if it had been launched alone from block `first` on.
void inlineKernel(func::FuncOp kernel, ArrayRef<Val> pointers, Val tokens,
                  int64_t first, int64_t blocks) {
  IRMapping mapping;
  mapping.map(kernel.getArguments().drop_back(), gen::valuesOf(pointers));
  mapping.map(kernel.getArguments().back(), tokens.value());
  Value blockId = (gen::blockId() - first).value();
  Value blockCount = Val(blocks).value();
  for (Operation &op : kernel.front().without_terminator())
    gen::builder().clone(op, mapping)->walk([&](Operation *copy) {
      if (!isa<kern::BlockIdOp, kern::BlockCountOp>(copy))
        return;
      // Ops that are yet to be cloned find the value through the mapping.
      Value own = isa<kern::BlockIdOp>(copy) ? blockId : blockCount;
      copy->getResult(0).replaceAllUsesWith(own);
      if (op.getNumRegions() == 0)
        mapping.map(op.getResult(0), own);
    });
}

class Merger {
public:
  Merger(ModuleOp module, const Target &target)
      : kernels(module.lookupSymbol<ModuleOp>(plan::kernelsModuleName)),
        symbols(kernels), target(target) {}

  void mergeIn(plan::VariantOp variant) {
    OpBuilder builder = OpBuilder::atBlockEnd(variant.getBody());
    for (const Wave &wave : findWaves(variant)) {
      if (wave.size() > 1)
        merge(builder, wave, variant.getMaxTokens());
      else
        wave.front()->moveBefore(variant.getBody(), variant.getBody()->end());
    }
  }

  void eraseUnusedKernels(ModuleOp module) {
    module.walk([&](LaunchOp launch) { merged.erase(kernelOf(launch)); });
    for (Operation *kernel : merged)
      symbols.erase(kernel);
  }

private:
  func::FuncOp kernelOf(LaunchOp launch) const {
    return symbols.lookup<func::FuncOp>(launch.getKernel().getLeafReference());
  }

  /// It is on another device or keeps one waiting, its blocks fill this one, or
  /// its stack would not be at a kernel's entry.
  bool runsAlone(LaunchOp launch) const {
    auto next = dyn_cast_or_null<LaunchOp>(launch->getNextNode());
    if (launch.getDevice() != plan::Device::Target ||
        (next && next.getDevice() == plan::Device::Host))
      return true;
    func::FuncOp kernel = kernelOf(launch);
    return kern::getLaunchFacts(kernel).persistent ||
           !kernel.getOps<kern::StackOp>().empty();
  }

  /// Vulkan has room for few operands, and all of a block's threads must reach
  /// each barrier.
  bool suitsVulkan(const Wave &wave) const {
    int threads = 0;
    for (LaunchOp launch : wave)
      threads =
          std::max(threads, kern::getLaunchFacts(kernelOf(launch)).threads);
    return listOperands(wave).size() <= vulkan::Parameters::mostOperands &&
           llvm::all_of(wave, [&](LaunchOp launch) {
             func::FuncOp kernel = kernelOf(launch);
             auto stop = [](kern::BarrierOp) {
               return WalkResult::interrupt();
             };
             return kern::getLaunchFacts(kernel).threads == threads ||
                    !kernel.walk(stop).wasInterrupted();
           });
  }

  bool canJoin(LaunchOp launch, Wave wave) const {
    wave.push_back(launch);
    return wave.size() <= mostLaunchesInWave && !runsAlone(launch) &&
           !runsAlone(wave.front()) &&
           (!target.isVulkan() || suitsVulkan(wave));
  }

  /// Puts each launch in the first wave after all that it depends on.
  SmallVector<Wave> findWaves(plan::VariantOp variant) const {
    SmallVector<Wave> waves;
    DenseMap<Value, size_t> firstReadable;
    DenseMap<Value, size_t> firstWritable;
    for (LaunchOp launch : variant.getOps<LaunchOp>()) {
      auto isWritten = [&](size_t operand) {
        return operand < launch.getArguments().size() &&
               launch.getAccess(operand) != plan::Access::Read;
      };
      size_t wave = 0;
      for (auto [i, memory] : llvm::enumerate(launch.getArguments()))
        wave = std::max(
            wave,
            (isWritten(i) ? firstWritable : firstReadable).lookup(memory));
      // What is only kept may be written in the same wave.
      for (Value memory : launch.getKept())
        wave = std::max(wave + 1, firstReadable.lookup(memory)) - 1;
      while (wave < waves.size() && !canJoin(launch, waves[wave]))
        ++wave;
      waves.resize(std::max(waves.size(), wave + 1));
      waves[wave].push_back(launch);
      for (auto [i, memory] : llvm::enumerate(launch->getOperands())) {
        firstWritable[memory] = std::max(firstWritable[memory], wave + 1);
        if (isWritten(i))
          firstReadable[memory] = wave + 1;
      }
    }
    return waves;
  }

  /// Each launch gets a range of the blocks. Its spare threads exit at once.
  func::FuncOp mergeKernels(const Wave &wave, int64_t tokenCount,
                            ArrayRef<Operand> operands) {
    kern::LaunchFacts facts;
    std::string name = "moe";
    for (LaunchOp launch : wave) {
      kern::LaunchFacts own = kern::getLaunchFacts(kernelOf(launch));
      facts.threads = std::max(facts.threads, own.threads);
      facts.sharedBytes = std::max(facts.sharedBytes, own.sharedBytes);
      StringRef stem = kernelOf(launch).getName();
      stem.consume_front("moe_");
      name += (launch == wave.front() ? "_" : "_and_") + stem.str();
      merged.insert(kernelOf(launch));
    }
    // Left to itself, ptxas spills to fit more blocks than one token needs.
    facts.residentBlocks = std::max(1, target.matvecThreads() / facts.threads);
    for (LaunchOp launch : wave)
      if (int own = kern::getLaunchFacts(kernelOf(launch)).residentBlocks)
        facts.residentBlocks = std::min(facts.residentBlocks, own);
    auto body = [&](ArrayRef<Val> pointers, Val tokens) {
      int64_t first = 0;
      for (LaunchOp launch : wave) {
        func::FuncOp kernel = kernelOf(launch);
        int64_t blocks = blocksOf(launch, tokenCount);
        gen::Vals own;
        for (Operand operand : listOperands(launch))
          own.push_back(
              pointers[llvm::find(operands, operand) - operands.begin()]);
        Val takesPart =
            gen::inRange(gen::blockId() - first, blocks) &
            (gen::threadId() < kern::getLaunchFacts(kernel).threads);
        gen::ifThen(takesPart,
                    [&] { inlineKernel(kernel, own, tokens, first, blocks); });
        first += blocks;
      }
    };
    func::FuncOp kernel = gen::buildKernel(
        wave.front()->getLoc(), name, static_cast<int>(operands.size()),
        {facts, /*awaitsItself=*/true}, body);
    symbols.insert(kernel);
    return kernel;
  }

  void merge(OpBuilder &builder, const Wave &wave, int64_t tokens) {
    SetVector<Operand> operands = listOperands(wave);
    auto arguments = llvm::to_vector(llvm::make_first_range(operands));
    auto accesses = llvm::to_vector(llvm::make_second_range(operands));
    SetVector<Value> kept;
    int64_t blocks = 0;
    for (LaunchOp launch : wave) {
      kept.insert_range(launch.getKept());
      blocks += blocksOf(launch, tokens);
    }
    kept.set_subtract(arguments);
    func::FuncOp kernel = mergeKernels(wave, tokens, operands.getArrayRef());
    LaunchOp::create(
        builder, kernel.getLoc(),
        SymbolRefAttr::get(kernels.getSymNameAttr(),
                           {FlatSymbolRefAttr::get(kernel)}),
        builder.getAttr<plan::GridAttr>(plan::Grid::constant(blocks)),
        arguments, accesses, kept.getArrayRef());
    for (LaunchOp launch : wave)
      launch.erase();
  }

  ModuleOp kernels;
  SymbolTable symbols;
  const Target &target;
  DenseSet<Operation *> merged;
};

struct MergeLaunches : impl::MergeLaunchesPassBase<MergeLaunches> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *target = requireTarget(module);
    if (!target)
      return signalPassFailure();
    if (!target->isGPU() ||
        !module.lookupSymbol<ModuleOp>(plan::kernelsModuleName))
      return;
    Merger merger(module, *target);
    for (auto program : module.getOps<plan::ProgramOp>()) {
      if (program.getWorkspaceAttr()) {
        program.emitOpError("has its workspace; merge before --plan-workspace");
        return signalPassFailure();
      }
      auto fixed =
          program->getAttrOfType<IntegerAttr>(plan::fixedTokensAttrName);
      for (auto variant : program.getOps<plan::VariantOp>())
        if (fixed ? fixed.getInt() <= mostMergedTokens
                  : variant.getMinTokens() == variant.getMaxTokens() &&
                        variant.getMaxTokens() <= mostMergedTokens)
          merger.mergeIn(variant);
    }
    merger.eraseUnusedKernels(module);
  }
};

} // namespace
} // namespace moe
