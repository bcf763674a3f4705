#include "moe/KernelGen/Gpu/Warp.h"

#include "moe/Dialect/Kern/KernOps.h"

using namespace mlir;

namespace moe::gen {

Val warpId() { return shuffle(threadId() / warpSize(), 0); }

void setResidentBlocks(int blocks) {
  currentKernel()->setAttr(kern::residentBlocksName,
                           builder().getI32IntegerAttr(blocks));
}

Val sharedMemory(int64_t bytes, int alignment) {
  Operation *kernel = currentKernel();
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

static Val atomic(LLVM::AtomicBinOp kind, Val address, Val value,
                  StringRef scope) {
  return LLVM::AtomicRMWOp::create(builder(), kind, address.value(),
                                   value.value(),
                                   LLVM::AtomicOrdering::monotonic, scope)
      .getRes();
}

void atomicAddInBlock(Val address, Val value) {
  atomic(LLVM::AtomicBinOp::add, address, value, "block");
}

Val atomicCount(Val address, Val last) {
  return atomic(LLVM::AtomicBinOp::uinc_wrap, address, last, "device");
}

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
  for (int distance = 1; distance < warpSize(); distance *= 2) {
    Val lower = shuffle(value, (lane - distance) % warpSize());
    value = value + select(lane >= distance, lower, 0);
  }
  return value;
}

Val warpMax(Val signedValue) {
  return kern::WarpMaxOp::create(builder(), signedValue.value()).getResult();
}

Val matchingLanes(Val value) {
  return kern::MatchingLanesOp::create(builder(), integer(warpSize()),
                                       value.value())
      .getResult();
}

Val lowerLanes() { return (constant(integer(warpSize()), 1) << laneId()) - 1; }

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

} // namespace moe::gen
