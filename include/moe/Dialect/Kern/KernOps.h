#ifndef MOE_DIALECT_KERN_KERNOPS_H
#define MOE_DIALECT_KERN_KERNOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "moe/Dialect/Kern/KernDialect.h.inc"
#include "moe/Dialect/Kern/KernEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "moe/Dialect/Kern/KernTypes.h.inc"

namespace moe::kern {
/// Marks the ops that only a target with `Target::Warpgroups` has.
template <typename Op>
struct NeedsWarpgroups : mlir::OpTrait::TraitBase<Op, NeedsWarpgroups> {};
/// And those that need `Target::Matrix::Cooperative`.
template <typename Op>
struct NeedsCooperation : mlir::OpTrait::TraitBase<Op, NeedsCooperation> {};
} // namespace moe::kern

#define GET_OP_CLASSES
#include "moe/Dialect/Kern/KernOps.h.inc"

#endif // MOE_DIALECT_KERN_KERNOPS_H
