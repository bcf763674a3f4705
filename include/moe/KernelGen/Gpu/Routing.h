// The GPU kernels that choose experts and group tokens by them.

#ifndef MOE_KERNELGEN_GPU_ROUTING_H
#define MOE_KERNELGEN_GPU_ROUTING_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Format/Format.h"
#include "moe/KernelGen/Builder/Warp.h"
#include "moe/KernelGen/Encodings/Rows.h"

namespace moe::gen {

/// `result[t][n] = weight[n] . input[t]`, all in f32, as a router needs it.
struct ExactProduct {
  const Format *format;
  int64_t rows;
  int64_t depth;
  Buffer weight; ///< In the model file's layout.
  Rows input;
  Buffer result;
};

Launch multiplyByFma(Warp warp, mlir::Location location,
                     const ExactProduct &product, FmaProductAttr schedule);
/// A warp has a square of this many rows by tokens, and a block one or four.
constexpr int bf16x3Side = 32;
Launch multiplyAsBf16x3(const Target &target, mlir::Location location,
                        const ExactProduct &product,
                        Bf16x3ProductAttr schedule);

/// A `moe.route` after the product with its router. What it lacks is null.
struct Router {
  mutable RouteOp op;
  Buffer logits, logitBias, selectionBias, givenIds;
  Buffer ids, weights;
};

/// A warp routes `token`, and stores its k ids and weights at these addresses.
/// `weights` may be null.
void routeToken(Warp warp, Launch &launch, const Router &router, Val token,
                Val ids, Val weights);

Launch chooseExperts(Warp warp, const Router &router);

/// What `moe.sort_tables` describes, and the work list of the grouped GEMM.
struct SortedPairs {
  Buffer order, position, counts;
  /// The number of tiles and a zero that GEMMs count their jobs with, then a
  /// `TileEntry` for each tile. An expert has one for every `tileHeight` rows
  /// or fewer.
  Buffer tiles;
  int tileHeight = 0;
  /// Words that are zero between launches, for GEMMs to signal with.
  Buffer flags;
  int64_t flagCount = 0;
};

/// The i32 fields of an entry of the tile table.
enum TileEntry : uint8_t {
  TileExpert,
  TileExpertFirstRow,
  TileExpertRows,
  TileExpertFirstTile,
  TileEntryFields
};
constexpr int tileEntryBytes = 4 * TileEntryFields;

plan::Affine tileTableSize(SortOp sort, int tileHeight);

/// A stable counting sort in one launch. Null tables are left out. If the
/// previous launch does not write the ids, it counts them while that one runs.
Launch sortPairs(const Target &target, SortOp sort, Buffer ids,
                 const SortedPairs &sorted, int64_t maxTokens,
                 bool idsAreSettled);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_ROUTING_H
