// Turns a set of elementwise ops and their matmuls into one grouped matmul.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_EPILOGUEBUILDER_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_EPILOGUEBUILDER_H

#include "EpilogueAnalysis.h"

namespace moe {

/// Makes the grouped matmul that computes the last of `ops`, which are in the
/// function's order. Returns null if it would be the matmul that is there.
mlir::Value buildEpilogue(llvm::ArrayRef<mlir::Operation *> ops,
                          const EpilogueAnalysis &analysis);

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_EPILOGUEBUILDER_H
