#include "LookUp.h"

#include "moe/Conversion/KernToLLVM/KernToLLVM.h"
#include "moe/KernelGen/Builder/Builder.h"
#include "moe/KernelGen/Builder/Vectors.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

/// One `vpermi2w` chooses among two registers of entries.
static constexpr int entriesPerRegister = 32;
/// Beyond this, gathers are faster.
static constexpr size_t mostPermutedEntries = 256;

/// Takes a power of two of entries, and that many bits of each position.
static Val permute(ArrayRef<int64_t> entries, Val positions) {
  size_t half = entries.size() / 2;
  if (half > entriesPerRegister)
    return select((positions & half) != 0,
                  permute(entries.drop_front(half), positions),
                  permute(entries.take_front(half), positions));
  return callIntrinsic(positions.type(), "llvm.x86.avx512.vpermi2var.hi.512",
                       {constantVector(i16(), entries.take_front(half)),
                        positions,
                        constantVector(i16(), entries.drop_front(half))});
}

/// LLVM would split its own gather into single loads for a generic processor.
static Val gather(Val table, Val positions) {
  Type words = vectorOf(8, i32());
  Vals parts = splitLanes(convertUnsigned(positions, i32()), 8);
  for (Val &part : parts)
    part = callIntrinsic(words, "llvm.x86.avx2.gather.d.d.256",
                         {constant(words, 0), table, part, constant(words, -1),
                          constant(i8(), 2)});
  return convert(joinLanes(parts), i16());
}

Val lowerLookUp(kern::LookUpOp op) {
  Val positions = Value(op.getPositions());
  auto entries = llvm::to_vector(op.getEntries().getValues<int16_t>());
  if (entries.size() <= mostPermutedEntries) {
    SmallVector<int64_t> padded(entries.begin(), entries.end());
    padded.resize(std::max<size_t>(2 * entriesPerRegister,
                                   llvm::bit_ceil(padded.size())));
    return permute(padded, positions);
  }
  entries.push_back(0); // A gather reads two.
  return gather(constantTable<int16_t>(entries), positions);
}

} // namespace moe
