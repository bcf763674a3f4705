// Turns `matmul(x / e) * e` into `matmul(x)`, for llama.cpp's powers of two.

#include "Graph.h"

#include <cmath>

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_DROPRESCALEPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// Whether `value` is `exp(c * clamp(...))` and lies in f32's range from 1 up,
/// so that multiplying by it undoes dividing by it.
static bool isSafeDivisor(Value value) {
  auto exp = value.getDefiningOp<ExpOp>();
  auto scale = exp ? exp.getInput().getDefiningOp<ScaleOp>() : ScaleOp();
  auto clamp = scale ? scale.getInput().getDefiningOp<ClampOp>() : ClampOp();
  if (!clamp || !scale.getBias().isZero())
    return false;
  return llvm::all_of(
      ArrayRef{clamp.getMin(), clamp.getMax()}, [&](const APFloat &bound) {
        float power = std::exp((bound * scale.getScale()).convertToFloat());
        return power >= 1 && std::isfinite(power);
      });
}

static void dropRescale(MulOp undo) {
  ArrayRef<int64_t> shape = getShape(undo);
  if (shape.size() != 3)
    return;
  SmallVector<int64_t> perRow{shape[0], shape[1], 1};
  auto [rows, divisor] = matchBroadcast(undo, perRow);
  if (!divisor || !isSafeDivisor(divisor) || !rows.hasOneUse())
    return;

  // A scale for each expert may lie between.
  Value product = rows;
  if (auto scaled = rows.getDefiningOp<MulOp>())
    product = matchBroadcast(scaled, perRow).first;
  auto matmul = product ? product.getDefiningOp<MulMatIdOp>() : MulMatIdOp();
  auto divide = matmul ? matmul.getInput().getDefiningOp<DivOp>() : DivOp();
  if (!divide || !product.hasOneUse() || divide.getRhs() != divisor ||
      divide.getLhs().getType() != divide.getType())
    return;
  matmul.getInputMutable().set(divide.getLhs());
  undo.replaceAllUsesWith(rows);
}

namespace {
struct DropRescale : impl::DropRescalePassBase<DropRescale> {
  void runOnOperation() override {
    for (MulOp undo : collect<MulOp>(getOperation()))
      dropRescale(undo);
    eraseDeadOps(getOperation());
  }
};
} // namespace

} // namespace moe
