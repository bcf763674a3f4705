// Lowers `kern` ops to NVVM.

#include "Lowerings.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_KERNTONVVMPASS
#include "moe/Conversion/Passes.h.inc"

namespace {

using gen::builder;
using gen::i32;
using gen::Val;

Value allLanes() { return Val(-1).value(); }

Values lowerCopy(kern::CopyAsyncOp op) {
  Value source = LLVM::AddrSpaceCastOp::create(
      builder(), LLVM::LLVMPointerType::get(op.getContext(), 1),
      op.getSource());
  NVVM::CpAsyncOp::create(builder(), op.getDestination(), source, 16,
                          NVVM::LoadCacheModifierKind::CG, Value());
  return {};
}

Value shuffle(Val value, Val lane, NVVM::ShflKind kind) {
  Value lastLane = Val(31).value();
  return NVVM::ShflOp::create(builder(), value.type(), allLanes(),
                              value.value(), lane.value(), lastLane, kind,
                              UnitAttr());
}

Values lowerShuffle(kern::ShuffleOp op) {
  return {shuffle(op.getValue(), op.getLane(), NVVM::ShflKind::idx)};
}

Values lowerMax(kern::WarpMaxOp op, const Target &target) {
  if (target.has(Target::WarpReduce))
    return {NVVM::ReduxOp::create(builder(), i32(), op.getValue(),
                                  NVVM::ReduxKind::MAX, allLanes())};
  Val largest = op.getValue();
  for (int distance = 1; distance < target.warpSize; distance *= 2)
    largest =
        gen::max(largest, shuffle(largest, distance, NVVM::ShflKind::bfly));
  return {largest.value()};
}

Values lowerMatch(kern::MatchingLanesOp op) {
  return {NVVM::MatchSyncOp::create(builder(), i32(), allLanes(), op.getValue(),
                                    NVVM::MatchSyncKind::any)};
}

/// LLVM would merge equal pins of different branches, and ptxas cannot pipeline
/// wgmma whose sums share registers, so each pin has its own comment.
Values lowerPin(kern::PinOp op, int serial) {
  return {assembly(op.getType(), op.getValue(), "// " + std::to_string(serial),
                   op.getType().isF32() ? "=f,0" : "=r,0")};
}

Values lowerAwait(const Target &target) {
  if (!target.has(Target::DependentLaunch))
    return {};
  NVVM::GriddepcontrolOp::create(builder(), NVVM::GridDepActionKind::wait);
  NVVM::GriddepcontrolOp::create(builder(),
                                 NVVM::GridDepActionKind::launch_dependents);
  return {};
}

Val exp2(Val power) {
  return callIntrinsic(gen::f32(), "llvm.nvvm.ex2.approx.ftz", power);
}

template <typename Register>
Values readRegister(Operation *) {
  return {Register::create(builder(), i32())};
}

std::optional<Values> lower(Operation *op, const Target &target, int &pins) {
  return TypeSwitch<Operation *, std::optional<Values>>(op)
      .Case<kern::BlockIdOp>(readRegister<NVVM::BlockIdXOp>)
      .Case<kern::BlockCountOp>(readRegister<NVVM::GridDimXOp>)
      .Case<kern::ThreadIdOp>(readRegister<NVVM::ThreadIdXOp>)
      .Case([&](kern::AwaitPredecessorOp) { return lowerAwait(target); })
      .Case<kern::ShuffleOp>(lowerShuffle)
      .Case([&](kern::PinOp pin) { return lowerPin(pin, pins++); })
      .Case([](kern::KeepOrderOp) { return Values(); })
      .Case<kern::CopyAsyncOp>(lowerCopy)
      .Case([](kern::CommitCopiesOp) {
        NVVM::CpAsyncCommitGroupOp::create(builder());
        return Values();
      })
      .Case([](kern::AwaitCopiesOp await) {
        NVVM::CpAsyncWaitGroupOp::create(builder(), await.getPending());
        return Values();
      })
      .Case([&](kern::MmaOp mma) { return lowerMma(mma, target); })
      .Case<kern::IntegerMmaOp>(lowerIntegerMma)
      .Case<kern::WarpgroupMmaOp>(lowerWarpgroupMma)
      .Case([](kern::BarrierOp) {
        NVVM::Barrier0Op::create(builder());
        return Values();
      })
      .Case([](kern::WarpBarrierOp) {
        NVVM::SyncWarpOp::create(builder(), allLanes());
        return Values();
      })
      .Case([&](kern::WarpMaxOp max) { return lowerMax(max, target); })
      .Case<kern::MatchingLanesOp>(lowerMatch)
      .Case([](kern::PermuteBytesOp permute) {
        return Values{NVVM::PermuteOp::create(
            builder(), i32(), permute.getLow(), permute.getHigh(),
            permute.getSelector(), NVVM::PermuteMode::DEFAULT)};
      })
      .Default(lowerWarpgroupOp);
}

/// The driver passes a `CUtensorMap` by value, and copies read it where it is.
void markAsTensorMap(func::FuncOp kernel, unsigned operand) {
  kernel.setArgAttr(operand, LLVM::LLVMDialect::getByValAttrName(),
                    TypeAttr::get(LLVM::LLVMArrayType::get(gen::i8(), 128)));
  kernel.setArgAttr(operand, LLVM::LLVMDialect::getAlignAttrName(),
                    builder().getI64IntegerAttr(64));
  kernel.setArgAttr(operand, NVVM::NVVMDialect::getGridConstantAttrName(),
                    builder().getUnitAttr());
}

void markAsKernel(func::FuncOp kernel) {
  for (unsigned operand : llvm::seq(kernel.getNumArguments()))
    if (kernel.removeArgAttr(operand, kern::tensorMapAttrName))
      markAsTensorMap(kernel, operand);
  kern::LaunchFacts facts = kern::getLaunchFacts(kernel);
  kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                  builder().getUnitAttr());
  kernel->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                  builder().getDenseI32ArrayAttr({facts.threads, 1, 1}));
  if (facts.residentBlocks)
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                    builder().getI32IntegerAttr(facts.residentBlocks));
  if (facts.clusterBlocks > 1)
    kernel->setAttr(
        NVVM::NVVMDialect::getClusterDimAttrName(),
        builder().getDenseI32ArrayAttr({facts.clusterBlocks, 1, 1}));
}

/// Without asynchronous copies, ptxas unrolls a short main loop, and moves its
/// loads ahead until it spills.
void keepMainLoopsRolled(ModuleOp kernels) {
  MLIRContext *context = kernels.getContext();
  auto rolled = LLVM::LoopAnnotationAttr::get(
      context, {}, {}, {},
      LLVM::LoopUnrollAttr::get(context, BoolAttr::get(context, true), {}, {},
                                {}, {}, {}, {}),
      {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {});
  kernels.walk([&](scf::ForOp loop) {
    if (!loop.getOps<kern::BarrierOp>().empty() &&
        !loop.getOps<kern::MmaOp>().empty())
      loop->setAttr("loop_annotation", rolled);
  });
}

struct KernToNVVM : impl::KernToNVVMPassBase<KernToNVVM> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp kernels = getOperation();
    const Target *gpu =
        findLoweringTarget(kernels, Target::Family::NVVM, target);
    if (gpu && !gpu->has(Target::AsyncCopy))
      keepMainLoopsRolled(kernels);
    int pins = 0;
    auto lowerOp = [&](Operation *op) { return lower(op, *gpu, pins); };
    if (!gpu ||
        failed(spellForGpu(kernels, *gpu, {exp2, lowerOp, markAsKernel})))
      return signalPassFailure();
    // Some NVVM ops have no intrinsic, and upstream turns them into assembly.
    RewritePatternSet patterns(&getContext());
    populateNVVMToLLVMConversionPatterns(patterns);
    walkAndApplyPatterns(kernels, std::move(patterns));
    if (failed(lowerKernelsToLLVM(kernels)))
      signalPassFailure();
  }
};

} // namespace
} // namespace moe
