#ifndef MOE_DIALECT_MOE_MOEOPS_TD
#define MOE_DIALECT_MOE_MOEOPS_TD

include "moe/Dialect/Moe/ElementwiseOps.td"
include "moe/Dialect/Moe/FusedOps.td"
include "moe/Dialect/Moe/LayoutOps.td"
include "moe/Dialect/Moe/RowOps.td"

#endif // MOE_DIALECT_MOE_MOEOPS_TD
