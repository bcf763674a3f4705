// The GPU kernels for `moe.grouped_matmul`.

#ifndef MOE_KERNELGEN_GPU_MATMUL_H
#define MOE_KERNELGEN_GPU_MATMUL_H

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/KernelGen/Gpu/PackedLayout.h"
#include "moe/KernelGen/Gpu/Routing.h"

namespace moe::gen {

/// How the op's weights are packed when its results come in `resultOrder`.
llvm::SmallVector<PackedMatrix, 2> packedMatrices(GroupedMatmulOp op,
                                                  ColumnOrder resultOrder);

/// The kernel that runs at load. It takes whole experts of `expertRows` rows in
/// the file's layout, packs `matrix.rows` rows from `firstRow` on of each, and
/// gets their number as T.
std::pair<mlir::func::FuncOp, plan::Grid>
packWeights(mlir::Location location, const PackedMatrix &matrix,
            int64_t expertRows, int64_t firstRow);

/// A `moe.grouped_matmul` with its operands in memory.
struct Matmul {
  mutable GroupedMatmulOp op;
  llvm::SmallVector<PackedMatrix, 2> matrices;
  llvm::SmallVector<Buffer, 2> weights;
  llvm::SmallVector<Buffer, 2> extras;
  Rows input;
  Rows result;
  /// Of the scales of a GEMM's input rows, if those are f16.
  Buffer inputRoots;

  int64_t slots() const {
    return op.isDense() ? 1 : op.getSort().getNumSlots();
  }
  int64_t experts() const {
    return op.isDense() ? 1 : static_cast<int64_t>(op.getSort().getExperts());
  }
  int64_t firstExpert() const {
    return op.isDense() ? 0
                        : static_cast<int64_t>(op.getSort().getFirstExpert());
  }
  /// Whether all of a token's slots have the same input row.
  bool sharesInput() const {
    return op.isDense() || getShape(op.getInput())[1] == 1;
  }

  /// The extras that an expert and a column determine; the others are null.
  Vals loadColumnExtras(Launch &launch, Val expert, Val column) const;
  bool hasPairExtras() const;
  /// The extras that a (token, slot) pair determines; the others are null.
  /// `known` stands for a slot's entry of the buffer `knownBuffer`.
  Vals loadPairExtras(Launch &launch, Val pair, Buffer knownBuffer = {},
                      Val known = {}) const;
  /// For an f16 atom, the root of each matrix's scale at a result's position.
  Vals loadWeightRoots(Launch &launch, Val expert, Val position) const;
  /// The epilogue's result, given each matrix's sum over decoded fragments.
  Val finish(llvm::ArrayRef<Val> sums, llvm::ArrayRef<Val> columnExtras,
             llvm::ArrayRef<Val> pairExtras) const;
};

/// A `moe.combine` of a matvec's results, done before they leave the block.
struct SlotSum {
  llvm::SmallVector<Buffer, 2> factors;
  llvm::SmallVector<Buffer, 2> addends;
};

struct MatvecOptions {
  Buffer ids; ///< Null for a dense matmul.
  /// If set, each block repeats this router rather than read what it writes.
  std::optional<Router> router;
  /// The previous launch does not write the ids, or what the router reads, so
  /// weights may load early.
  bool idsAreSettled = false;
  std::optional<SlotSum> slotSum;
  int64_t typicalTokens = 1;
  /// The depth is split until the launch has this many warps.
  int64_t warps = 1;
};

/// For few tokens: each pair reads its expert. Input and result are dense.
Launch groupedMatvec(const Matmul &matmul, const MatvecOptions &options);

} // namespace moe::gen

#endif // MOE_KERNELGEN_GPU_MATMUL_H
