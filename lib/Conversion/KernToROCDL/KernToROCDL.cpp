// Lowers `kern` ops to ROCDL, and gives kernels AMD's address spaces and ABI.

#include "Lowerings.h"
#include "moe/Conversion/Passes.h"
#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/AMDGPUAddrSpace.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_KERNTOROCDLPASS
#include "moe/Conversion/Passes.h.inc"

namespace {

using gen::builder;
using gen::i32;
using gen::Val;
namespace spaces = llvm::AMDGPUAS;

/// LLVM's default, version 6, would load only from ROCm 6.3 on.
constexpr int codeObjectVersion = 500;

Type pointerInto(unsigned space) {
  return LLVM::LLVMPointerType::get(builder().getContext(), space);
}

/// Users keep a flat pointer, and LLVM carries the address space on to them.
void moveInto(unsigned space, Value pointer) {
  Type flat = pointerInto(spaces::FLAT_ADDRESS);
  if (pointer.getType() != flat)
    return;
  pointer.setType(pointerInto(space));
  builder().setInsertionPointAfterValue(pointer);
  auto cast = LLVM::AddrSpaceCastOp::create(builder(), flat, pointer);
  pointer.replaceAllUsesExcept(cast, cast);
}

/// `rocdl.grid.dim.x` calls ROCm's library, which reads this hidden argument.
Values lowerBlockCount(kern::BlockCountOp) {
  Value hidden = callIntrinsic(pointerInto(spaces::CONSTANT_ADDRESS),
                               "llvm.amdgcn.implicitarg.ptr", {});
  return {LLVM::LoadOp::create(builder(), i32(), hidden)};
}

Val nibblesToBytes(Val nibbles) {
  Val pairs = (nibbles | (nibbles << 8)) & 0x00ff00ff;
  return (pairs | (pairs << 4)) & 0x0f0f0f0f;
}

/// `v_perm_b32` has a byte for each choice, and can spread only odd bytes'
/// signs. For a selector that asks for no sign, LLVM folds the rest away.
Values lowerPermute(kern::PermuteBytesOp op) {
  Val selector = op.getSelector();
  Val picked = callIntrinsic(
      i32(), "llvm.amdgcn.perm",
      {op.getHigh(), op.getLow(), nibblesToBytes(selector & 0x7777)});
  Val wantsSign = (nibblesToBytes(selector & 0x8888) >> 3) * 0xff;
  Val signs = ((picked >> 7) & 0x01010101) * 0xff;
  return {(picked ^ ((picked ^ signs) & wantsSign)).value()};
}

void renameScope(LLVM::AtomicRMWOp atomic) {
  if (atomic.getSyncscope() == "block")
    atomic.setSyncscope("workgroup");
  else if (atomic.getSyncscope() == "device")
    atomic.setSyncscope("agent");
}

template <typename Register>
Values readRegister(Operation *) {
  return {Register::create(builder(), i32())};
}

std::optional<Values> lower(Operation *op, const Target &target) {
  if (isa<LLVM::AllocaOp>(op))
    moveInto(spaces::PRIVATE_ADDRESS, op->getResult(0));
  else if (isa<kern::TableOp>(op))
    moveInto(spaces::CONSTANT_ADDRESS, op->getResult(0));
  else if (auto atomic = dyn_cast<LLVM::AtomicRMWOp>(op))
    renameScope(atomic);
  return TypeSwitch<Operation *, std::optional<Values>>(op)
      .Case<kern::BlockIdOp>(readRegister<ROCDL::BlockIdXOp>)
      .Case<kern::BlockCountOp>(lowerBlockCount)
      .Case<kern::ThreadIdOp>(readRegister<ROCDL::ThreadIdXOp>)
      .Case<kern::PermuteBytesOp>(lowerPermute)
      .Case([&](kern::MmaOp mma) { return lowerAmdMma(mma, target); })
      // A launch starts only when its predecessor has ended.
      .Case([](kern::AwaitPredecessorOp) { return Values(); })
      .Case([](kern::KeepOrderOp) {
        ROCDL::SchedBarrier::create(builder(), /*mask=*/0);
        return Values();
      })
      .Case([](kern::PinOp pin) {
        return Values{assembly(pin.getType(), pin.getValue(), "", "=v,0")};
      })
      .Default([&](Operation *) { return lowerWaveOp(op, target.warpSize); });
}

Val exp2(Val power) {
  return ROCDL::ROCDLExp2::create(builder(), gen::f32(), power.value())
      .getRes();
}

/// `kern.resident_blocks` is left out: unlike ptxas, LLVM does not spill in
/// order to fit more blocks.
void markAsKernel(func::FuncOp kernel) {
  for (BlockArgument argument : kernel.getArguments())
    moveInto(spaces::GLOBAL_ADDRESS, argument);
  kernel.setType(builder().getFunctionType(kernel.front().getArgumentTypes(),
                                           kernel.getResultTypes()));

  auto *rocdl = kernel.getContext()->getLoadedDialect<ROCDL::ROCDLDialect>();
  int threads = kern::getLaunchFacts(kernel).threads;
  rocdl->getKernelAttrHelper().setAttr(kernel, builder().getUnitAttr());
  rocdl->getMaxFlatWorkGroupSizeAttrHelper().setAttr(
      kernel, builder().getI32IntegerAttr(threads));
  rocdl->getReqdWorkGroupSizeAttrHelper().setAttr(
      kernel, builder().getDenseI32ArrayAttr({threads, 1, 1}));
  // Any stack at all is slow scratch memory, so ask LLVM for a warning.
  kernel->setAttr("passthrough",
                  builder().getArrayAttr(
                      builder().getStrArrayAttr({"warn-stack-size", "0"})));
}

void setCodeObjectVersion(ModuleOp kernels) {
  auto end = OpBuilder::atBlockEnd(kernels.getBody());
  LLVM::ModuleFlagsOp::create(
      end, kernels.getLoc(),
      end.getArrayAttr(end.getAttr<LLVM::ModuleFlagAttr>(
          LLVM::ModFlagBehavior::Error,
          end.getStringAttr("amdhsa_code_object_version"),
          end.getI32IntegerAttr(codeObjectVersion))));
}

struct KernToROCDL : impl::KernToROCDLPassBase<KernToROCDL> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp kernels = getOperation();
    const Target *gpu =
        findLoweringTarget(kernels, Target::Family::ROCDL, target);
    auto lowerOp = [&](Operation *op) { return lower(op, *gpu); };
    if (!gpu ||
        failed(spellForGpu(kernels, *gpu, {exp2, lowerOp, markAsKernel})) ||
        failed(lowerKernelsToLLVM(kernels)))
      return signalPassFailure();
    setCodeObjectVersion(kernels);
  }
};

} // namespace
} // namespace moe
