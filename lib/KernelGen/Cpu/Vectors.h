// What the CPU's schedules need beyond `Val`'s operators.

#ifndef MOE_LIB_KERNELGEN_CPU_VECTORS_H
#define MOE_LIB_KERNELGEN_CPU_VECTORS_H

#include "moe/KernelGen/Value.h"

namespace moe::gen {

constexpr int cacheLineBytes = 64;

/// Cuts a vector into vectors of `lanes`.
Vals splitLanes(Val vector, int lanes);
/// The reverse, for a number of parts that is a power of two.
Val joinLanes(llvm::ArrayRef<Val> parts);
/// Combines the two halves of a vector until `lanes` are left.
Val foldLanes(Val vector, int lanes, Val (*combine)(Val, Val));

Val callLLVM(llvm::StringRef intrinsic, mlir::Type result,
             llvm::ArrayRef<Val> operands);

/// Fixes when an x86 register gets its value. LLVM would otherwise reorder
/// chains of integer additions until all of their terms are live at once.
Val pinVector(Val vector);

enum class CacheLevel : uint8_t { First, Second };
/// The bytes need not exist.
void prefetchBytes(Val address, int64_t bytes, CacheLevel level);

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_CPU_VECTORS_H
