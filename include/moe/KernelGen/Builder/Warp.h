// What the threads of a GPU block can do together.

#ifndef MOE_KERNELGEN_BUILDER_WARP_H
#define MOE_KERNELGEN_BUILDER_WARP_H

#include "moe/KernelGen/Builder/Builder.h"

namespace moe::gen {

/// The threads that run in step, which AMD calls a wave.
struct Warp {
  int size;

  Val lane() const { return threadId() % size; }
  /// Its index in the block, known to the assembler to be uniform.
  Val id() const;
  /// All lanes get the same bits.
  Val sum(Val value) const;
  /// The sum over this lane and the lower ones.
  Val prefixSum(Val value) const;
  /// A mask has a bit for each lane.
  Val matchingLanes(Val value) const;
  Val lowerLanes() const;
};

/// Reserves more of the block's shared memory.
Val sharedMemory(int64_t bytes, int alignment = 16);
void barrier();
/// Also orders the block's accesses to global memory.
void globalBarrier();
void warpBarrier();

void atomicAddInBlock(Val address, Val value);
/// Returns a global counter's value and adds one; after `last` comes zero.
Val atomicCount(Val address, Val last);

/// The i32 or f32 that `lane` holds.
Val shuffle(Val value, Val lane);
Val warpMax(Val signedValue);
inline Val countLanes(Val mask) {
  return convertUnsigned(countBits(mask), i32());
}

Val permuteBytes(Val low, Val high, Val selector);
/// Rounds two f32 to bf16 in one i32, `low` first.
Val packBf16(Val low, Val high);

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_WARP_H
