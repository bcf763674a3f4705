#include "moe/KernelGen/Builder/Warp.h"

using namespace mlir;

namespace moe::gen {

Val Warp::id() const { return shuffle(threadId() / size, 0); }

Val sharedMemory(int64_t bytes, int alignment) {
  Operation *kernel = currentKernel();
  kern::LaunchFacts facts = kern::getLaunchFacts(kernel);
  int offset = static_cast<int>(llvm::alignTo(facts.sharedBytes, alignment));
  facts.sharedBytes = offset + static_cast<int>(bytes);
  kern::setLaunchFacts(kernel, facts);
  return Val(kern::SharedMemoryOp::create(builder()).getResult()) + offset;
}

void barrier() { kern::BarrierOp::create(builder()); }
void globalBarrier() { kern::BarrierOp::create(builder(), /*global=*/true); }
void warpBarrier() { kern::WarpBarrierOp::create(builder()); }

void atomicAddInBlock(Val address, Val value) {
  kern::AtomicAddOp::create(builder(), value.value(), address.value());
}

Val atomicCount(Val address, Val last) {
  return kern::AtomicCountOp::create(builder(), address.value(), last.value())
      .getResult();
}

Val shuffle(Val value, Val lane) {
  Value source = value.value();
  return kern::ShuffleOp::create(builder(), source, lane.value()).getResult();
}

Val Warp::sum(Val value) const {
  Val own = lane();
  for (int distance = size / 2; distance > 0; distance /= 2)
    value = value + shuffle(value, own ^ distance);
  return value;
}

Val Warp::prefixSum(Val value) const {
  Val own = lane();
  for (int distance = 1; distance < size; distance *= 2) {
    Val lower = shuffle(value, (own - distance) % size);
    value = value + select(own >= distance, lower, 0);
  }
  return value;
}

Val warpMax(Val signedValue) {
  return kern::WarpMaxOp::create(builder(), signedValue.value()).getResult();
}

static Type maskOf(Warp warp) { return integer(std::max(32, warp.size)); }

Val Warp::matchingLanes(Val value) const {
  return kern::MatchingLanesOp::create(builder(), maskOf(*this), value.value())
      .getResult();
}

Val Warp::lowerLanes() const {
  return (constant(maskOf(*this), 1) << lane()) - 1;
}

Val permuteBytes(Val low, Val high, Val selector) {
  SmallVector<Value> operands = valuesOf({low, high, selector});
  return kern::PermuteBytesOp::create(builder(), i32(), operands).getResult();
}

Val packBf16(Val low, Val high) {
  return bitcast(convert(makeVector({low, high}), bf16()), i32());
}

} // namespace moe::gen
