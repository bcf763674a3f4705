// The parameters of each of a GPU's kernels, for one range of token counts.

#ifndef MOE_LIB_SCHEDULE_GPUKERNELS_H
#define MOE_LIB_SCHEDULE_GPUKERNELS_H

#include "moe/Dialect/Moe/Decisions.h"

namespace moe {

/// What the cost model expects of a range's batches.
struct Batches {
  int64_t maxTokens;
  /// The T for which the matvec and the router split their work.
  int64_t typicalTokens;
  /// The matvec splits its rows' depth until it has this many warps.
  int64_t matvecWarps;
  /// It is lowered to what registers and shared memory allow.
  int64_t tileHeight;
  bool isInvariant;
  /// Whether experts typically have very few rows, few, or very many.
  bool isSparse = false;
  bool isNarrow = false;
  bool isCrowded = false;
  bool prefersIntegers = false;
  bool prefersFp8 = false;
};

mlir::Attribute chooseExactProduct(mlir::Value matrix, const Target &target,
                                   const Batches &batches);
MatvecAttr chooseMatvec(GroupedMatmulOp op, const Target &target,
                        const Batches &batches);
MultistageGemmAttr chooseMultistageGemm(GroupedMatmulOp op,
                                        const Target &target,
                                        const Batches &batches);
WarpgroupGemmAttr chooseWarpgroupGemm(GroupedMatmulOp op, const Target &target,
                                      const Batches &batches);

} // namespace moe

#endif // MOE_LIB_SCHEDULE_GPUKERNELS_H
