#ifndef MOE_DIALECT_KERN_KERNOPS_TD
#define MOE_DIALECT_KERN_KERNOPS_TD

include "moe/Dialect/Kern/CooperativeOps.td"
include "moe/Dialect/Kern/MemoryOps.td"
include "moe/Dialect/Kern/RegisterOps.td"
include "moe/Dialect/Kern/ThreadOps.td"
include "moe/Dialect/Kern/WarpgroupOps.td"

#endif // MOE_DIALECT_KERN_KERNOPS_TD
