#include "moe/KernelGen/Encodings/PackedLayout.h"

#include "moe/KernelGen/Encodings/RowScale.h"

namespace moe::gen {

static constexpr int mantissaBits = 23;

TileAddress PackedMatrix::locate(Val expert, Val rowTile) const {
  Val panel = expert + wide(rowTile / tilesPerPanel) * panelBytes();
  Val index = rowTile % tilesPerPanel;
  return {panel + index * tile.bytes,
          panel + (2 * panelStepBytes() + index * tile.spanBytes)};
}

TileAddress PackedMatrix::advance(const TileAddress &first, Val steps) const {
  return {
      first.own +
          (wide(steps) * panelStepBytes() + wide(steps / 2) * panelSpanBytes()),
      first.span + wide(steps / 2) * (2 * panelStepBytes() + panelSpanBytes())};
}

Val PackedMatrix::loadRowFactor(Val expert, Val index) const {
  Val exponent = load(i8(), expert + tilesBytes() + index);
  return bitcast(convertUnsigned(exponent, i32()) << mantissaBits, f32());
}

void PackedMatrix::storeRowFactor(Val factor, Val expert, Val index) const {
  store(convert(bitcast(factor, i32()) >> mantissaBits, i8()),
        expert + tilesBytes() + index);
}

Val PackedMatrix::resultPosition(Val rowTile, Val row) const {
  auto [holder, index] = tile.atom.holderOfSumRow(row);
  int run = tile.atom.sumRowsPerLane();
  return rowTile / tilesPerWarp * (tilesPerWarp * tileRows) +
         holder * (run * tilesPerWarp) + rowTile % tilesPerWarp * run + index;
}

Vals PackedMatrix::loadShrinks(Val expert, Val rowTile) const {
  Vals shrinks;
  for (int i = 0; tile.scalesRows() && i < tile.atom.rowsPerLane(); ++i) {
    Val position = resultPosition(rowTile, tile.atom.ownRow(i));
    shrinks.push_back(shrinkFor(loadRowFactor(expert, position)));
  }
  return shrinks;
}

PackedMatrices packedMatrices(const Target &target, GroupedMatmulOp op) {
  // A warp of the GEMM has two tiles: one of each matrix, or two of the one.
  int tilesPerWarp = op.getWeights().size() == 1 ? 2 : 1;
  PackedMatrices matrices;
  for (auto [weight, tiles] :
       llvm::zip(op.getWeights(), getLayouts(op).getAsRange<TilesAttr>()))
    matrices.push_back({TileLayout(*getFormat(weight.getType()),
                                   static_cast<int>(tiles.getDepth()),
                                   MatrixAtom::of(target, tiles.getOperand())),
                        op.getNumColumns(), op.getDepth(), tilesPerWarp,
                        tiles.getResults(), tiles.getScattered()});
  return matrices;
}

} // namespace moe::gen
