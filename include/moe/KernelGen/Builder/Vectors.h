// What the CPU's schedules need beyond `Val`'s operators.

#ifndef MOE_KERNELGEN_BUILDER_VECTORS_H
#define MOE_KERNELGEN_BUILDER_VECTORS_H

#include "moe/KernelGen/Builder/Value.h"

namespace moe::gen {

constexpr int cacheLineBytes = 64;
/// Hardware prefetchers stop at each page, and keep too few lines in flight.
constexpr int64_t streamAheadBytes = 2048;

/// Cuts a vector into vectors of `lanes`.
Vals splitLanes(Val vector, int lanes);
/// The reverse, for a number of parts that is a power of two.
Val joinLanes(llvm::ArrayRef<Val> parts);
/// Combines the two halves of a vector until `lanes` are left.
Val foldLanes(Val vector, int lanes, Val (*combine)(Val, Val));

enum class CacheLevel : uint8_t { First = 1, Second };
/// The bytes need not exist.
void prefetchBytes(Val address, int64_t bytes, CacheLevel level);
/// Brings the bytes into the cache with loads. A processor may drop prefetches
/// that come in a burst.
void touchBytes(Val address, int64_t bytes);

} // namespace moe::gen

#endif // MOE_KERNELGEN_BUILDER_VECTORS_H
