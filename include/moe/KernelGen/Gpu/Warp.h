// What the threads of a GPU block can do together.

#ifndef MOE_KERNELGEN_GPU_WARP_H
#define MOE_KERNELGEN_GPU_WARP_H

#include "moe/KernelGen/Builder.h"
#include "moe/KernelGen/CurrentTarget.h"

namespace moe::gen {

inline int warpSize() { return target().warpSize; }

inline Val laneId() { return threadId() % warpSize(); }
/// The warp's index in its block, known to the assembler to be uniform.
Val warpId();

/// See `kern::residentBlocksName`.
void setResidentBlocks(int blocks);
/// Reserves more of the block's shared memory.
Val sharedMemory(int64_t bytes, int alignment = 16);
void barrier();
void warpBarrier();

void atomicAddInBlock(Val address, Val value);
/// Returns a global counter's value and adds one; after `last` comes zero.
Val atomicCount(Val address, Val last);

/// The i32 or f32 that `lane` holds.
Val shuffle(Val value, Val lane);
/// Sums over each aligned run of `lanes` lanes; all of them get the same bits.
Val warpSum(Val value, int lanes = warpSize());
/// The sum over this lane and the lower ones.
Val warpPrefixSum(Val value);
Val warpMax(Val signedValue);
/// A mask has a bit for each lane.
Val matchingLanes(Val value);
Val lowerLanes();
inline Val countLanes(Val mask) {
  return convertUnsigned(countBits(mask), i32());
}

Val permuteBytes(Val low, Val high, Val selector);
Val pin(Val value);
Vals pin(llvm::ArrayRef<Val> values);
/// Rounds two f32 to bf16 in one i32, `low` first.
Val packBf16(Val low, Val high);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_WARP_H
