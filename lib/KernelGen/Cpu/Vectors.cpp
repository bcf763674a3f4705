#include "Vectors.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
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

Val callLLVM(StringRef intrinsic, Type result, ArrayRef<Val> operands) {
  return LLVM::CallIntrinsicOp::create(builder(), result,
                                       builder().getStringAttr(intrinsic),
                                       valuesOf(operands))
      .getResult(0);
}

Val pinVector(Val vector) {
  return LLVM::InlineAsmOp::create(
             builder(), vector.type(), vector.value(), "", "=x,0",
             /*has_side_effects=*/true, /*is_align_stack=*/false,
             LLVM::TailCallKind::None, /*asm_dialect=*/nullptr,
             /*operand_attrs=*/nullptr)
      .getResult(0);
}

void prefetchBytes(Val address, int64_t bytes, CacheLevel level) {
  for (int64_t offset = 0; offset < bytes; offset += cacheLineBytes)
    LLVM::Prefetch::create(builder(), (address + offset).value(), /*rw=*/0,
                           /*hint=*/level == CacheLevel::First ? 3 : 2,
                           /*cache=*/1);
}

} // namespace moe::gen
