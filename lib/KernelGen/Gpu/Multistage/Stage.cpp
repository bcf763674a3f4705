#include "Stage.h"

namespace moe::gen {

static bool needsManyRegisters(const TileFragments &tile) {
  const Format &format = *tile.getLayout().format;
  if (format.isQuantized())
    return format.grid || format.scale.size() > 1;
  return format.elementBits == 32 || tile.getLayout().scalesRows();
}

void Stage::beginPiece(int piece) {
  if (!ring.getShape().isCramped ||
      (piece % 2 && llvm::none_of(tiles, needsManyRegisters)))
    return;
  step = step + hiddenZero(step, parts++);
  for (int side : {0, 1})
    tiles[side].reload(loadTile(side, step));
}

} // namespace moe::gen
