// A value as scalars. SPIR-V's vectors have at most four lanes, and drivers
// split even those.

#ifndef MOE_LIB_CONVERSION_KERNTOSPIRV_LANES_H
#define MOE_LIB_CONVERSION_KERNTOSPIRV_LANES_H

#include "moe/KernelGen/Builder/Value.h"

namespace moe::vulkan {

/// A 16-bit float is one half of an i32, whose other half may hold anything. So
/// no device needs such a type, and pairs stay packed.
struct Lane {
  gen::Val value;
  bool isHigh = false;

  /// With a 16-bit float in the low half.
  gen::Val settled() const { return isHigh ? value >> 16 : value; }
};
using Lanes = llvm::SmallVector<Lane, 2>;

bool isHalf(mlir::Type element);
Lanes lanesOf(llvm::ArrayRef<gen::Val> scalars);

/// The same bits, as lanes of another type.
Lanes regroup(llvm::ArrayRef<Lane> lanes, mlir::Type from, mlir::Type to);
/// From 16-bit floats to f32, and back.
Lanes widen(llvm::ArrayRef<Lane> lanes, mlir::Type half);
Lanes narrow(llvm::ArrayRef<Lane> lanes, mlir::Type half);

/// For arithmetic, which only some devices have: two f16 as one vector.
gen::Val asPair(Lane low, Lane high);
Lanes splitPair(gen::Val pair);

} // namespace moe::vulkan

#endif // MOE_LIB_CONVERSION_KERNTOSPIRV_LANES_H
