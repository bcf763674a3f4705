#include "HopperPipeline.h"

#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace moe::gen::hopper {

static Type pointerTo(NVVM::NVVMMemorySpace space) {
  return LLVM::LLVMPointerType::get(builder().getContext(),
                                    static_cast<unsigned>(space));
}

static Value inAddressSpace(Val pointer, NVVM::NVVMMemorySpace space) {
  return LLVM::AddrSpaceCastOp::create(builder(), pointerTo(space),
                                       pointer.value());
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

Ring::Ring(int stages, int stageBytes, int consumerWarps, int clusterBlocks)
    : stages(stages), stageBytes(stageBytes), clusterBlocks(clusterBlocks),
      data(sharedMemory(int64_t{stages} * stageBytes, swizzleAlignment)),
      barriers(sharedMemory(int64_t{stages} * 16)) {
  ifThen(threadId() < stages, [&] {
    initBarrier(fullBarrier(threadId()), warpgroupThreads + 1);
    initBarrier(emptyBarrier(threadId()), consumerWarps * clusterBlocks);
    fenceAsyncProxy();
  });
  if (clusterBlocks > 1)
    meetInCluster();
  else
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

void Ring::Cursor::copyBulk(Val destination, Val source, int64_t bytes,
                            bool evictFirst) const {
  // What `createpolicy.fractional.L2::evict_first` gives.
  constexpr int64_t evictFirstPolicy = 0x12f0000000000000;
  Value to = inAddressSpace(destination, NVVM::NVVMMemorySpace::SharedCluster);
  Value from = global(source);
  Value barrier = ring.fullBarrier(stage()).value();
  Value receivers;
  if (ring.clusterBlocks > 1)
    receivers = Val((1 << ring.clusterBlocks) - 1).as(i16());
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      builder(), to, from, barrier, Val(bytes).value(), receivers,
      evictFirst ? Val(evictFirstPolicy).value() : Value());
}

void Ring::Cursor::arriveAfterPieces() const {
  NVVM::CpAsyncMBarrierArriveOp::create(
      builder(), ring.fullBarrier(stage()).value(), /*noinc=*/true);
}

void Ring::Cursor::waitUntilFull() const {
  waitForPhase(ring.fullBarrier(stage()), parity.get());
}

void Ring::release(Val stage) const {
  ifThen(laneId() < clusterBlocks, [&] {
    Val empty = emptyBarrier(stage);
    if (clusterBlocks > 1)
      empty = inBlock(empty, laneId());
    NVVM::MBarrierArriveOp::create(builder(), Type(), empty.value(), Value());
  });
}

void meet(int barrier, int threads) {
  Value id = Val(barrier).value();
  NVVM::BarrierOp::create(builder(), Type(), id, Val(threads).value(), nullptr,
                          Value());
}

void copyPiece(Val destination, Val source) {
  kern::CopyAsyncOp::create(builder(), source.value(), destination.value());
}

void setClusterBlocks(int blocks) {
  currentKernel()->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(),
                           builder().getDenseI32ArrayAttr({blocks, 1, 1}));
}

Val rankInCluster() {
  return NVVM::BlockInClusterIdXOp::create(builder(), i32()).getResult();
}

Val inBlock(Val address, Val rank) {
  Type type = pointerTo(NVVM::NVVMMemorySpace::SharedCluster);
  return NVVM::MapaOp::create(builder(), type, valuesOf({address, rank}))
      .getResult();
}

void meetInCluster() {
  NVVM::ClusterArriveOp::create(builder(), UnitAttr());
  NVVM::ClusterWaitOp::create(builder(), UnitAttr());
}

Val loadVolatile(Val address) {
  return LLVM::LoadOp::create(builder(), i32(), address.value(), 4,
                              /*isVolatile=*/true)
      .getRes();
}

void storeVolatile(Val value, Val address) {
  LLVM::StoreOp::create(builder(), value.value(), address.value(), 4,
                        /*isVolatile=*/true);
}

Val loadAcquire(Val address) {
  auto access = LLVM::LoadOp::create(builder(), i32(), address.value(), 4);
  access.setOrdering(LLVM::AtomicOrdering::acquire);
  access.setSyncscope("device");
  return access.getRes();
}

void storeRelease(Val value, Val address) {
  auto access =
      LLVM::StoreOp::create(builder(), value.value(), address.value(), 4);
  access.setOrdering(LLVM::AtomicOrdering::release);
  access.setSyncscope("device");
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
