// The product of one strip of weights with the rows of a tile.

#ifndef MOE_LIB_KERNELGEN_CPU_STRIPPRODUCT_H
#define MOE_LIB_KERNELGEN_CPU_STRIPPRODUCT_H

#include "moe/KernelGen/Encodings/Strips.h"

namespace moe::gen {

struct StripProduct {
  const Strips &layout;
  const RoundedRows &input;
  int64_t depth;
  Val strip;
  /// The strip that follows, to fetch meanwhile. Null if strips are packed,
  /// since a product reads those in the order of their bytes.
  Val nextStrip;
  /// The address of a row's activations.
  llvm::function_ref<Val(Val row)> inputOf;
  /// Where a row's f32 sums go. The rows up to the next multiple of the
  /// instruction set's `registerRows` may be written too.
  llvm::function_ref<Val(Val row)> sumsOf;

  void emit(Val rows) const;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_CPU_STRIPPRODUCT_H
