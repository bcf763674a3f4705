// What the matvec and the GEMM share: the epilogue.

#include "moe/KernelGen/Gpu/Matmul.h"

#include "moe/KernelGen/Builder/Scalar.h"
#include "moe/KernelGen/Encodings/Fragment.h"

using namespace mlir;

namespace moe::gen {

static bool dependsOnPair(ExtraKind kind) {
  return kind == ExtraKind::Slot || kind == ExtraKind::Token;
}

Vals Matmul::locate(Launch &launch, Val expert) const {
  if (!places) {
    Vals starts;
    for (auto [matrix, weight] : llvm::zip(matrices, weights))
      starts.push_back(matrix.isScattered
                           ? loadAt(i64(), launch.read(weight), expert)
                           : matrix.startOf(expert));
    return starts;
  }
  Val place = loadAt(i64(), launch.read(places), expert);
  return llvm::map_to_vector<4>(offsetsInSlot,
                                [&](int64_t offset) { return place + offset; });
}

Vals Matmul::loadColumnExtras(Launch &launch, Val expert, Val column) const {
  int64_t columns = op.getNumColumns();
  Vals values(extras.size());
  for (auto [i, extra] : llvm::enumerate(extras)) {
    ExtraKind kind = op.getExtraKind(i);
    if (dependsOnPair(kind))
      continue;
    Val index = kind == ExtraKind::Expert ? expert : min(column, columns - 1);
    if (kind == ExtraKind::ExpertColumn)
      index = wide(expert) * columns + index;
    values[i] = loadAt(f32(), launch.read(extra), index);
  }
  return values;
}

bool Matmul::hasPairExtras() const {
  return llvm::any_of(llvm::seq(extras.size()), [&](size_t i) {
    return dependsOnPair(op.getExtraKind(i));
  });
}

Vals Matmul::loadPairExtras(Launch &launch, Val pair, Buffer knownBuffer,
                            Val known) const {
  Vals values(extras.size());
  for (auto [i, extra] : llvm::enumerate(extras)) {
    ExtraKind kind = op.getExtraKind(i);
    if (dependsOnPair(kind) && extra == knownBuffer)
      values[i] = known;
    else if (dependsOnPair(kind))
      values[i] = loadAt(f32(), launch.read(extra),
                         kind == ExtraKind::Slot ? pair : pair / slots());
  }
  return values;
}

Vals Matmul::loadWeightRoots(Launch &launch, Val expert, Val position) const {
  Vals roots(matrices.size(), 1.0);
  for (auto [matrix, weight, start, root] :
       llvm::zip(matrices, weights, locate(launch, expert), roots))
    if (matrix.storesRoots())
      root = matrix.loadRowFactor(launch.read(weight) + start, position);
  return roots;
}

Vals Matmul::loadRowFactors(Launch &launch, Val expert, Val column) const {
  Vals factors(matrices.size());
  for (auto [matrix, weight, start, factor] :
       llvm::zip(matrices, weights, locate(launch, expert), factors))
    if (matrix.tile.normalizesScales())
      factor = matrix.loadRowFactor(launch.read(weight) + start,
                                    min(column, matrix.rows - 1));
  return factors;
}

Val Matmul::finish(ArrayRef<Val> sums, ArrayRef<Val> rowFactors,
                   ArrayRef<Val> columnExtras, ArrayRef<Val> pairExtras) const {
  Vals arguments;
  for (auto [matrix, sum, rowFactor] : llvm::zip(matrices, sums, rowFactors))
    arguments.push_back(TileFragments::rescale(matrix.tile, sum, rowFactor));
  for (auto [byColumn, byPair] : llvm::zip(columnExtras, pairExtras))
    arguments.push_back(byColumn ? byColumn : byPair);
  return emitEpilogue(op.getEpilogue(), arguments);
}

} // namespace moe::gen
