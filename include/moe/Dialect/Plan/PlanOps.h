#ifndef MOE_DIALECT_PLAN_PLANOPS_H
#define MOE_DIALECT_PLAN_PLANOPS_H

#include "moe/Dialect/Plan/Sizes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"

#include "moe/Dialect/Plan/PlanDialect.h.inc"
#include "moe/Dialect/Plan/PlanEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "moe/Dialect/Plan/PlanAttrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "moe/Dialect/Plan/PlanTypes.h.inc"
#define GET_OP_CLASSES
#include "moe/Dialect/Plan/PlanOps.h.inc"

namespace moe::plan {

/// The nested module that holds the kernels.
inline constexpr llvm::StringLiteral kernelsModuleName = "kernels";
/// The nested module that holds the CPU's share of a GPU's layers.
inline constexpr llvm::StringLiteral hostModuleName = "host";
/// The format of a weight that is a table of ids.
inline constexpr llvm::StringLiteral idsFormatName = "i32";
/// On a program whose tokens depend on each other, so that it cannot run in
/// chunks. Its value names an op that mixes them.
inline constexpr llvm::StringLiteral mixesTokensAttrName = "mixes_tokens";
/// On a program whose launches run this many tokens, whatever the caller's T.
inline constexpr llvm::StringLiteral fixedTokensAttrName = "fixed_tokens";
/// On a program whose variants the planner has cut short of the longest batch.
inline constexpr llvm::StringLiteral chunkedAttrName = "chunked";

llvm::StringRef getMemoryName(mlir::Value memory);

/// The first launch on the target that waits for one on another device, or
/// null.
LaunchOp findWaiter(LaunchOp launch);

inline bool isPortElement(mlir::Type type) {
  return type.isF32() || type.isF16() || type.isBF16() ||
         type.isSignlessInteger(32);
}

} // namespace moe::plan

#endif // MOE_DIALECT_PLAN_PLANOPS_H
