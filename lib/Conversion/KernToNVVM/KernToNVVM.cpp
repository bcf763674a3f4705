// Lowers `kern` ops to NVVM.

#include "moe/Conversion/KernToLLVM/GpuLowering.h"
#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/CurrentTarget.h"

#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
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

Type structOfFloats(size_t count) {
  return LLVM::LLVMStructType::getLiteral(builder().getContext(),
                                          SmallVector<Type>(count, gen::f32()));
}

Values unpack(Value aggregate, size_t count) {
  Values members;
  for (int64_t i = 0; i < static_cast<int64_t>(count); ++i)
    members.push_back(LLVM::ExtractValueOp::create(builder(), aggregate, i));
  return members;
}

/// NVVM has no wgmma with A in registers.
Values lowerWarpgroupMma(kern::WarpgroupMmaOp op) {
  size_t sums = op.getSums().size();
  auto list = [](size_t first, size_t count, StringRef prefix) {
    return llvm::join(
        llvm::map_range(llvm::seq(first, first + count),
                        [&](size_t i) { return (prefix + Twine(i)).str(); }),
        ",");
  };
  std::string text = llvm::formatv(
      "wgmma.mma_async.sync.aligned.m64n{0}k16.f32.bf16.bf16 "
      "{{{1}}, {{{2}}, ${3}, 1, 1, 1, 0;",
      2 * sums, list(0, sums, "$"), list(2 * sums, 4, "$"), 2 * sums + 4);
  std::string constraints =
      llvm::join(SmallVector<StringRef>(sums, "=f"), ",") + "," +
      list(0, sums, "") + ",r,r,r,r,l";
  Values operands(op.getSums());
  llvm::append_range(operands, op.getA());
  operands.push_back(op.getB());
  return unpack(assembly(structOfFloats(sums), operands, text, constraints),
                sums);
}

Values multiply(NVVM::MMATypes type, int64_t depth, ValueRange a, ValueRange b,
                ValueRange sums) {
  return unpack(NVVM::MmaOp::create(
                    builder(), structOfFloats(4), a, b, sums, {16, 8, depth},
                    std::nullopt, std::nullopt, std::array{type, type},
                    std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}),
                4);
}

Values lowerMma(kern::MmaOp op) {
  if (!op.getF16())
    return multiply(NVVM::MMATypes::bf16, 16, op.getA(), op.getB(),
                    op.getSums());
  auto pair = [](Value bits) {
    return gen::bitcast(bits, gen::vectorOf(2, gen::f16())).value();
  };
  // Turing, which alone needs f16, has only half the depth.
  Values sums(op.getSums());
  for (size_t half : {0, 1}) {
    Values a = llvm::map_to_vector(op.getA().slice(2 * half, 2), pair);
    sums = multiply(NVVM::MMATypes::f16, 8, a, pair(op.getB()[half]), sums);
  }
  return sums;
}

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

Values lowerMax(kern::WarpMaxOp op) {
  if (gen::target().has(Target::WarpReduce))
    return {NVVM::ReduxOp::create(builder(), i32(), op.getValue(),
                                  NVVM::ReduxKind::MAX, allLanes())};
  Val largest = op.getValue();
  for (int distance = 1; distance < gen::target().warpSize; distance *= 2)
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

Values lowerAwait(kern::AwaitPredecessorOp) {
  if (!gen::target().has(Target::DependentLaunch))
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

std::optional<Values> lower(Operation *op, int &pins) {
  return TypeSwitch<Operation *, std::optional<Values>>(op)
      .Case<kern::BlockIdOp>(readRegister<NVVM::BlockIdXOp>)
      .Case<kern::BlockCountOp>(readRegister<NVVM::GridDimXOp>)
      .Case<kern::ThreadIdOp>(readRegister<NVVM::ThreadIdXOp>)
      .Case<kern::AwaitPredecessorOp>(lowerAwait)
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
      .Case<kern::MmaOp>(lowerMma)
      .Case<kern::WarpgroupMmaOp>(lowerWarpgroupMma)
      .Case([](kern::BarrierOp) {
        NVVM::Barrier0Op::create(builder());
        return Values();
      })
      .Case([](kern::WarpBarrierOp) {
        NVVM::SyncWarpOp::create(builder(), allLanes());
        return Values();
      })
      .Case<kern::WarpMaxOp>(lowerMax)
      .Case<kern::MatchingLanesOp>(lowerMatch)
      .Case([](kern::PermuteBytesOp permute) {
        return Values{NVVM::PermuteOp::create(
            builder(), i32(), permute.getLow(), permute.getHigh(),
            permute.getSelector(), NVVM::PermuteMode::DEFAULT)};
      })
      .Default(std::nullopt);
}

void markAsKernel(func::FuncOp kernel) {
  kern::LaunchFacts facts = kern::getLaunchFacts(kernel);
  kernel->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                  builder().getUnitAttr());
  kernel->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                  builder().getDenseI32ArrayAttr({facts.threads, 1, 1}));
  if (Attribute blocks = kernel->getAttr(kern::residentBlocksName))
    kernel->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), blocks);
}

struct KernToNVVM : impl::KernToNVVMPassBase<KernToNVVM> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp kernels = getOperation();
    int pins = 0;
    if (failed(spellForGpu(kernels, target,
                           {Target::Family::NVVM, exp2,
                            [&](Operation *op) { return lower(op, pins); },
                            markAsKernel})))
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
