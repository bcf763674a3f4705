// Recognises how a router chooses its experts.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_ROUTESELECTION_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_ROUTESELECTION_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Support/Result.h"

namespace moe {

/// Whether `ids` is an argsort, or any view of one.
bool comesFromArgsort(mlir::Value ids);

/// Checks that `ids` are the best experts by `scores` or by the logits,
/// `spec.input`, and fills in the part of `spec` that says how.
Status matchSelection(mlir::Value ids, mlir::Value scores, RouteSpec &spec);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_ROUTESELECTION_H
