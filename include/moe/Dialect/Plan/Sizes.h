// Quantities that depend on the token count T.

#ifndef MOE_DIALECT_PLAN_SIZES_H
#define MOE_DIALECT_PLAN_SIZES_H

#include <cstdint>

namespace moe::plan {

/// `fixed + perToken * T` bytes. Neither term is negative.
struct Affine {
  int64_t fixed = 0;
  int64_t perToken = 0;

  /// The op verifiers check that this cannot overflow inside a variant.
  int64_t at(int64_t tokens) const { return fixed + perToken * tokens; }
  bool operator==(const Affine &) const = default;
};

/// `ceil(T * perToken / divisor) * multiplier + fixed` blocks.
struct Grid {
  int64_t perToken = 0;
  int64_t divisor = 1;
  int64_t multiplier = 1;
  int64_t fixed = 0;

  static Grid constant(int64_t blocks) { return {0, 1, 1, blocks}; }
  bool operator==(const Grid &) const = default;
};

} // namespace moe::plan

#endif // MOE_DIALECT_PLAN_SIZES_H
