// The launches of the CPU's matrix products.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_CPU_PRODUCTS_H
#define MOE_LIB_CONVERSION_MOETOPLAN_CPU_PRODUCTS_H

#include "../Plain/Plain.h"
#include "moe/KernelGen/Encodings/StripLayout.h"

namespace moe {

struct RoundedMemory {
  gen::RoundedRows layout;
  mlir::Value memory;
};
/// Room for the rows of `value`.
RoundedMemory allocateRounded(PlanBuilder &builder, mlir::Value value,
                              const gen::RoundedRows &layout);
RoundedMemory launchRounding(PlanBuilder &builder, mlir::Value value,
                             const gen::RoundedRows &layout);

/// It rounds nothing, since its product may be a router's.
void launchFloatMatMul(PlanBuilder &builder, CpuProductAttr kernel,
                       mlir::Value weight, mlir::Value input,
                       const Placed &result);

struct GroupedLaunch {
  GroupedMatmulOp op;
  CpuProductAttr kernel;
  /// Null in the dense form.
  SortedTiles sorted;
  /// With it the product is of integers, and may round its result too.
  std::optional<RoundedMemory> input;
  std::optional<RoundedMemory> result;
};
void launchGroupedMatmul(PlanBuilder &builder, const GroupedLaunch &launch);

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_CPU_PRODUCTS_H
