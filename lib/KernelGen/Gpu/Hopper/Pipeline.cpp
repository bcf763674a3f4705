#include "Pipeline.h"

using namespace mlir;

namespace moe::gen::hopper {

static void initBarrier(Val barrier, Val arrivals) {
  kern::MbarrierInitOp::create(builder(), barrier.value(), arrivals.value());
}

static void waitForPhase(Val barrier, Val parity) {
  kern::MbarrierWaitOp::create(builder(), barrier.value(), parity.value());
}

void fenceAsyncProxy() { kern::FenceAsyncOp::create(builder()); }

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
  kern::MbarrierExpectOp::create(builder(), barrier, bytes.value());
}

void Ring::Cursor::copyBulk(Val destination, Val source, int64_t bytes,
                            bool evictFirst) const {
  kern::CopyBulkOp::create(builder(), source.value(), destination.value(),
                           ring.fullBarrier(stage()).value(), bytes,
                           ring.clusterBlocks, evictFirst);
}

void Ring::Cursor::copyBox(Val destination, Val map, ArrayRef<Val> corner,
                           int blocks, bool evictFirst) const {
  SmallVector<Value> indices = valuesOf(corner);
  kern::CopyBoxOp::create(builder(), map.value(), indices, destination.value(),
                          ring.fullBarrier(stage()).value(), blocks,
                          evictFirst);
}

void Ring::Cursor::arriveAfterPieces() const {
  kern::MbarrierArriveAfterCopiesOp::create(builder(),
                                            ring.fullBarrier(stage()).value());
}

void Ring::Cursor::waitUntilFull() const {
  waitForPhase(ring.fullBarrier(stage()), parity.get());
}

void Ring::release(Val stage) const {
  ifThen(warpOf32.lane() < clusterBlocks, [&] {
    Val empty = emptyBarrier(stage);
    if (clusterBlocks > 1)
      empty = inBlock(empty, warpOf32.lane());
    kern::MbarrierArriveOp::create(builder(), empty.value());
  });
}

void meet(int barrier, int threads) {
  kern::NamedBarrierOp::create(builder(), barrier, threads);
}

void copyPiece(Val destination, Val source) {
  kern::CopyAsyncOp::create(builder(), source.value(), destination.value());
}

Val rankInCluster() {
  return kern::ClusterRankOp::create(builder()).getResult();
}

Val inBlock(Val address, Val rank) {
  return kern::ClusterAddressOp::create(builder(), address.value(),
                                        rank.value())
      .getResult();
}

void meetInCluster() { kern::ClusterBarrierOp::create(builder()); }

void giveUpRegisters(int keep) {
  kern::SetRegistersOp::create(builder(), keep, /*more=*/false);
}

void takeRegisters(int count) {
  kern::SetRegistersOp::create(builder(), count, /*more=*/true);
}

Val describeOperand(Val base, int64_t offset) {
  constexpr int leadingOffset = 1 << 16;
  constexpr int rowRunStride = swizzleAlignment / 16;
  constexpr int swizzle128 = 1 << 30;
  Val address = kern::LowBitsOp::create(builder(), base.value()).getResult();
  Val low = (address & 0x3ffff) / 16 + (offset / 16 + leadingOffset);
  return bitcast(makeVector({low, rowRunStride | swizzle128}), i64());
}

void fenceProducts() { kern::WarpgroupFenceOp::create(builder()); }

Vals startProduct(Type element, ArrayRef<Val> a, Val b, ArrayRef<Val> sums,
                  Val adds, bool isTransposed) {
  SmallVector<Value> addends = valuesOf(sums);
  return valsOf(
      kern::WarpgroupMmaOp::create(builder(), ValueRange(addends).getTypes(),
                                   element, valuesOf(a), b.value(), addends,
                                   adds ? adds.value() : Value(), isTransposed)
          .getResults());
}

void commitProducts() { kern::WarpgroupCommitOp::create(builder()); }

void waitForProducts(int groupsLeftRunning) {
  kern::WarpgroupWaitOp::create(builder(), groupsLeftRunning);
}

} // namespace moe::gen::hopper
