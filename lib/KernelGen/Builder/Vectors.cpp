#include "moe/KernelGen/Builder/Vectors.h"

#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/Builder/Builder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace moe::gen {

static SmallVector<int64_t> laneRange(int64_t first, int64_t count) {
  return llvm::to_vector(llvm::seq(first, first + count));
}

Vals splitLanes(Val vector, int lanes) {
  if (vector.lanes() == lanes)
    return {vector};
  Vals parts;
  for (int first = 0; first < vector.lanes(); first += lanes)
    parts.push_back(pickLanes(vector, laneRange(first, lanes)));
  return parts;
}

Val joinLanes(ArrayRef<Val> parts) {
  if (parts.size() == 1)
    return parts.front();
  Val low = joinLanes(parts.take_front(parts.size() / 2));
  Val high = joinLanes(parts.drop_front(parts.size() / 2));
  return vector::ShuffleOp::create(builder(), low.value(), high.value(),
                                   laneRange(0, low.lanes() + high.lanes()))
      .getResult();
}

Val foldLanes(Val vector, int lanes, Val (*combine)(Val, Val)) {
  while (vector.lanes() > lanes) {
    Vals halves = splitLanes(vector, vector.lanes() / 2);
    vector = combine(halves[0], halves[1]);
  }
  return vector;
}

void prefetchBytes(Val address, int64_t bytes, CacheLevel level) {
  for (int64_t offset = 0; offset < bytes; offset += cacheLineBytes)
    kern::PrefetchOp::create(builder(), (address + offset).value(),
                             static_cast<uint32_t>(level));
}

void touchBytes(Val address, int64_t bytes) {
  forRange(0, wide(bytes), cacheLineBytes, [&](Val offset) {
    loadOrdered(i8(), address + offset, kern::Ordering::Volatile);
  });
}

} // namespace moe::gen
