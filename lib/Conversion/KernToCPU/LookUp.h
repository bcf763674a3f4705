#ifndef MOE_LIB_CONVERSION_KERNTOCPU_LOOKUP_H
#define MOE_LIB_CONVERSION_KERNTOCPU_LOOKUP_H

#include "moe/Dialect/Kern/KernOps.h"
#include "moe/KernelGen/Builder/Value.h"
#include "moe/KernelGen/Cpu/InstructionSet.h"

namespace moe {

/// Emits the op's result, by permutations or by loads.
gen::Val lowerLookUp(kern::LookUpOp op, const gen::InstructionSet &set);

} // namespace moe

#endif // MOE_LIB_CONVERSION_KERNTOCPU_LOOKUP_H
