// Repacks weights from the file's layout into tiles.

#ifndef MOE_KERNELGEN_ENCODINGS_TILEPACKER_H
#define MOE_KERNELGEN_ENCODINGS_TILEPACKER_H

#include "moe/KernelGen/Encodings/PackedLayout.h"

namespace moe::gen {

/// A warp's work on the tiles of 16 rows of one expert.
struct TilePacker {
  const PackedMatrix &matrix;
  /// Where its packed form begins.
  Val expert;
  Val rowTile;
  /// The address of one of the 16 rows. One that is padding must be readable.
  llvm::function_ref<Val(Val row)> dataOf;

  /// Whether a tile depends on all of its rows, or they on it.
  static bool needsWholeRows(const PackedMatrix &matrix) {
    return matrix.storesRoots() || matrix.tile.normalizesScales();
  }

  /// One tile, and its words. `shifts` is empty unless scales are normalised.
  Vals packStep(Val step, llvm::ArrayRef<Val> shifts = {}) const;
  /// Every `stride`th tile from `first` on. If rows are scaled, gives a bound
  /// on those tiles' weights for each of the lane's rows.
  Vals packSteps(Val first, int stride) const;
  /// From the largest of all tiles' bounds.
  void storeRoots(llvm::ArrayRef<Val> bounds) const;
};

/// Takes `experts` matrices of `expertRows` rows in the file's layout, and
/// packs `matrix.rows` rows from `firstRow` on of each.
Packing packWeights(mlir::Location location, const PackedMatrix &matrix,
                    int64_t experts, int64_t expertRows, int64_t firstRow);

} // namespace moe::gen

#endif // MOE_KERNELGEN_ENCODINGS_TILEPACKER_H
