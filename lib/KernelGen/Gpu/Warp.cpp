#include "moe/KernelGen/Gpu/Warp.h"

#include "moe/Dialect/Kern/KernOps.h"

using namespace mlir;

namespace moe::gen {

Val warpId() { return shuffle(threadId() / warpSize, 0); }

Val sharedMemory(int64_t bytes, int alignment) {
  Operation *kernel = builder().getBlock()->getParentOp();
  while (!isa<func::FuncOp>(kernel))
    kernel = kernel->getParentOp();
  kern::LaunchFacts facts = kern::getLaunchFacts(kernel);
  int offset = static_cast<int>(llvm::alignTo(facts.sharedBytes, alignment));
  facts.sharedBytes = offset + static_cast<int>(bytes);
  kern::setLaunchFacts(kernel, facts);
  Type pointer = LLVM::LLVMPointerType::get(kernel->getContext(), 3);
  return Val(kern::SharedMemoryOp::create(builder(), pointer).getResult()) +
         offset;
}

void barrier() { kern::BarrierOp::create(builder()); }
void warpBarrier() { kern::WarpBarrierOp::create(builder()); }

Val shuffle(Val value, Val lane) {
  Value source = value.value();
  return kern::ShuffleOp::create(builder(), source, lane.value()).getResult();
}

Val warpSum(Val value, int lanes) {
  Val lane = laneId();
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value = value + shuffle(value, lane ^ distance);
  return value;
}

Val warpPrefixSum(Val value) {
  Val lane = laneId();
  for (int distance = 1; distance < warpSize; distance *= 2) {
    Val lower = shuffle(value, (lane - distance) % warpSize);
    value = value + select(lane >= distance, lower, 0);
  }
  return value;
}

Val warpMax(Val signedValue) {
  return kern::WarpMaxOp::create(builder(), signedValue.value()).getResult();
}

Val matchingLanes(Val value) {
  return kern::MatchingLanesOp::create(builder(), value.value()).getResult();
}

Val permuteBytes(Val low, Val high, Val selector) {
  SmallVector<Value> operands = valuesOf({low, high, selector});
  return kern::PermuteBytesOp::create(builder(), i32(), operands).getResult();
}

Val pin(Val value) {
  return kern::PinOp::create(builder(), value.value()).getResult();
}

Vals pin(ArrayRef<Val> values) {
  return llvm::map_to_vector<4>(values, [](Val value) { return pin(value); });
}

Val packBf16(Val low, Val high) {
  return bitcast(convert(makeVector({low, high}), bf16()), i32());
}

Vals mma(ArrayRef<Val> a, ArrayRef<Val> b, ArrayRef<Val> sums) {
  SmallVector<Value> addends = valuesOf(sums);
  return valsOf(kern::MmaOp::create(builder(), ValueRange(addends).getTypes(),
                                    valuesOf(a), valuesOf(b), addends)
                    .getResults());
}

Val loadPadded(Val row, Val first, int lanes, int64_t width) {
  // Loading from a clamped column needs no branch, so loads stay in flight.
  auto loadOrZero = [&](Val column, int count) {
    Val inside = column < width;
    Val address = row + select(inside, column, 0) * 4;
    return select(inside, loadAligned(vectorOf(count, f32()), address), 0);
  };
  if (width % lanes == 0)
    return loadOrZero(first, lanes);
  Vals values;
  for (int lane = 0; lane < lanes; ++lane)
    values.push_back(loadOrZero(first + lane, 1));
  return makeVector(values);
}

} // namespace moe::gen
