// What the two schedules of an `ExactProduct` share.

#ifndef MOE_LIB_KERNELGEN_GPU_ROUTING_EXACTPRODUCT_H
#define MOE_LIB_KERNELGEN_GPU_ROUTING_EXACTPRODUCT_H

#include "moe/KernelGen/Gpu/Routing.h"

namespace moe::gen {

/// Loads runs of four columns as f32. A row or token past the end repeats the
/// last, and columns past the end are zero.
struct ExactOperands {
  static constexpr int run = 4;

  Launch &launch;
  const ExactProduct &product;
  Val tokens;

  Val weightRow(Val row) const;
  Val inputRow(Val token) const;
  Val loadWeights(Val rowAddress, Val first) const;
  Val loadInput(Val rowAddress, Val first) const;
  /// Adds `count` sums, `stride` apart from `first` on in `partials`, and
  /// stores the total unless the token or the row does not exist.
  void storeTotal(Val token, Val row, Val partials, Val first, int stride,
                  int count) const;
};

} // namespace moe::gen

#endif // MOE_LIB_KERNELGEN_GPU_ROUTING_EXACTPRODUCT_H
