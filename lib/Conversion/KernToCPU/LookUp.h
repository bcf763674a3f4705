#ifndef MOE_LIB_CONVERSION_KERNTOCPU_LOOKUP_H
#define MOE_LIB_CONVERSION_KERNTOCPU_LOOKUP_H

#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/Builder/Value.h"

namespace moe {

/// Emits the op's result, by AVX-512's permutations or by gathers.
gen::Val lowerLookUp(kern::LookUpOp op);

} // namespace moe

#endif // MOE_LIB_CONVERSION_KERNTOCPU_LOOKUP_H
