#include "HopperPipeline.h"

#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace moe::gen::hopper {

static Value inAddressSpace(Val pointer, NVVM::NVVMMemorySpace space) {
  Type type = LLVM::LLVMPointerType::get(builder().getContext(),
                                         static_cast<unsigned>(space));
  return LLVM::AddrSpaceCastOp::create(builder(), type, pointer.value());
}

static Value global(Val pointer) {
  return inAddressSpace(pointer, NVVM::NVVMMemorySpace::Global);
}

static void initBarrier(Val barrier, int arrivals) {
  NVVM::MBarrierInitOp::create(builder(), barrier.value(),
                               Val(arrivals).value(), Value());
}

static void waitForPhase(Val barrier, Val parity) {
  constexpr int suspendTicks = 10'000'000;
  SmallVector<Value> operands = valuesOf({barrier, parity, suspendTicks});
  NVVM::MBarrierTryWaitParityOp::create(builder(), TypeRange(), operands);
}

void fenceAsyncProxy() {
  MLIRContext *context = builder().getContext();
  NVVM::FenceProxyOp::create(
      builder(), NVVM::ProxyKind::async_shared,
      NVVM::SharedSpaceAttr::get(context, NVVM::SharedSpace::shared_cta));
}

Ring::Ring(int stages, int stageBytes, int consumerWarps)
    : stages(stages), stageBytes(stageBytes),
      data(sharedMemory(int64_t{stages} * stageBytes, swizzleAlignment)),
      barriers(sharedMemory(int64_t{stages} * 16)) {
  ifThen(threadId() < stages, [&] {
    initBarrier(fullBarrier(threadId()), warpgroupThreads + 1);
    initBarrier(emptyBarrier(threadId()), consumerWarps);
    fenceAsyncProxy();
  });
  barrier();
}

void Ring::Cursor::advance() const {
  Val wraps = stage() == ring.stages - 1;
  parity.set(parity.get() ^ convertUnsigned(wraps, i32()));
  index.set(select(wraps, 0, stage() + 1));
}

void Ring::Cursor::waitUntilEmpty() const {
  waitForPhase(ring.emptyBarrier(stage()), parity.get() ^ 1);
}

void Ring::Cursor::expectBulkBytes(Val bytes) const {
  Value barrier = ring.fullBarrier(stage()).value();
  NVVM::MBarrierArriveExpectTxOp::create(
      builder(), Type(), barrier, bytes.value(), NVVM::MemScopeKind::CTA,
      /*relaxed=*/false, /*predicate=*/Value());
}

void Ring::Cursor::copyBulk(Val destination, Val source, int64_t bytes) const {
  Value to = inAddressSpace(destination, NVVM::NVVMMemorySpace::SharedCluster);
  Value from = global(source);
  Value barrier = ring.fullBarrier(stage()).value();
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      builder(), to, from, barrier, Val(bytes).value(), Value(), Value());
}

void Ring::Cursor::arriveAfterPieces() const {
  NVVM::CpAsyncMBarrierArriveOp::create(
      builder(), ring.fullBarrier(stage()).value(), /*noinc=*/true);
}

void Ring::Cursor::waitUntilFull() const {
  waitForPhase(ring.fullBarrier(stage()), parity.get());
}

void Ring::release(Val stage) const {
  ifThen(laneId() == 0, [&] {
    NVVM::MBarrierArriveOp::create(builder(), Type(),
                                   emptyBarrier(stage).value(), Value());
  });
}

void meet(int barrier, int threads) {
  Value id = Val(barrier).value();
  NVVM::BarrierOp::create(builder(), Type(), id, Val(threads).value(), nullptr,
                          Value());
}

void copyPiece(Val destination, Val source) {
  NVVM::CpAsyncOp::create(builder(), destination.value(), global(source),
                          pieceBytes, NVVM::LoadCacheModifierKind::CG, Value());
}

void giveUpRegisters(int keep) {
  NVVM::SetMaxRegisterOp::create(builder(), keep,
                                 NVVM::SetMaxRegisterAction::decrease);
}

void takeRegisters(int count) {
  NVVM::SetMaxRegisterOp::create(builder(), count,
                                 NVVM::SetMaxRegisterAction::increase);
}

Val describeOperand(Val base, int offset) {
  constexpr int leadingOffset = 1 << 16;
  constexpr int rowRunStride = swizzleAlignment / 16;
  constexpr int swizzle128 = 1 << 30;
  Val address =
      LLVM::PtrToIntOp::create(builder(), i32(), base.value()).getRes();
  Val low = (address & 0x3ffff) / 16 + (offset / 16 + leadingOffset);
  return bitcast(makeVector({low, rowRunStride | swizzle128}), i64());
}

void fenceProducts() { NVVM::WgmmaFenceAlignedOp::create(builder()); }

Vals startProduct(ArrayRef<Val> a, Val b, ArrayRef<Val> sums) {
  SmallVector<Value> addends = valuesOf(sums);
  return valsOf(kern::WarpgroupMmaOp::create(builder(),
                                             ValueRange(addends).getTypes(),
                                             valuesOf(a), b.value(), addends)
                    .getResults());
}

void commitProducts() { NVVM::WgmmaGroupSyncAlignedOp::create(builder()); }

void waitForProducts(int groupsLeftRunning) {
  NVVM::WgmmaWaitGroupSyncOp::create(builder(), groupsLeftRunning);
}

} // namespace moe::gen::hopper
