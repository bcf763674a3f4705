// The compiler's decisions, as attributes of a module and of its fused ops.

#ifndef MOE_DIALECT_MOE_DECISIONS_H
#define MOE_DIALECT_MOE_DECISIONS_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Target/Target.h"

#include "mlir/IR/BuiltinOps.h"

#include "moe/Dialect/Moe/DecisionEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "moe/Dialect/Moe/Decisions.h.inc"

namespace moe {

/// A `TargetAttr` on the module.
inline constexpr llvm::StringLiteral kTargetAttr = "moe.target";
/// An integer on a scheduled module: the longest batch.
inline constexpr llvm::StringLiteral kMaxTokensAttr = "moe.max_tokens";
/// Integers on a function: token counts at which a variant ends, beside those
/// at which a range of a schedule does.
inline constexpr llvm::StringLiteral kVariantEndsAttr = "moe.variant_ends";
/// A unit on a sort: the experts that it groups by stay in host memory, as the
/// model's file holds them.
inline constexpr llvm::StringLiteral kOffloadAttr = "moe.offload";
/// A unit on an offloading sort: a GPU may leave some of its misses to the CPU.
inline constexpr llvm::StringLiteral kSharedAttr = "moe.shared";
/// An array on a grouped matmul: a layout for each weight.
inline constexpr llvm::StringLiteral kLayoutsAttr = "moe.layouts";
/// A `ScheduleAttr` on a matmul or a router.
inline constexpr llvm::StringLiteral kScheduleAttr = "moe.schedule";

/// That of the nearest module, from `op` outwards, that has one; else null.
const Target *lookUpTarget(mlir::Operation *op);
/// Likewise, but a missing one is an error.
const Target *requireTarget(mlir::Operation *op);
/// Gives the module the named target. One that has another is an error.
mlir::LogicalResult setTarget(mlir::ModuleOp module, llvm::StringRef name);

std::optional<int64_t> getMaxTokens(mlir::ModuleOp module);

inline bool isOffloaded(GroupedMatmulOp op) {
  return !op.isDense() && op.getSort()->hasAttr(kOffloadAttr);
}
inline mlir::ArrayAttr getLayouts(GroupedMatmulOp op) {
  return op->getAttrOfType<mlir::ArrayAttr>(kLayoutsAttr);
}
inline ScheduleAttr getSchedule(mlir::Operation *op) {
  return op->getAttrOfType<ScheduleAttr>(kScheduleAttr);
}

/// Checks what holds on every target. Nothing for another attribute.
std::optional<mlir::LogicalResult>
verifyDecision(mlir::Operation *op, mlir::NamedAttribute attribute);

} // namespace moe

#endif // MOE_DIALECT_MOE_DECISIONS_H
