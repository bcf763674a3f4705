// The matmuls of Hopper's own target, whose GEMM uses wgmma.

#include "HopperCostModel.h"
#include "Lowering.h"

using namespace mlir;

namespace moe::gpu {

using gen::ColumnOrder;

/// A GEMM's rows, with their columns as the next GEMM reads them.
static constexpr StringLiteral operandRows = "bf16 operand rows";

static ColumnOrder resultOrderOf(GroupedMatmulOp op) {
  bool feedsOnlyMatmuls = llvm::all_of(op->getUses(), [&](OpOperand &use) {
    auto user = dyn_cast<GroupedMatmulOp>(use.getOwner());
    return user && &use == &user.getInputMutable() &&
           user.getGroups() == op.getGroups();
  });
  return feedsOnlyMatmuls ? ColumnOrder::Operand : ColumnOrder::Natural;
}

namespace {

class HopperVariant : public Variant {
public:
  using Variant::Variant;

  static Preferences preferences() {
    return {.mostMatvecTokens = 8,
            // Half of what the device holds, so the next launch can start.
            .matvecWarps = 4096,
            // Low tiles leave shared memory to the weights, which bound a
            // short batch.
            .narrowTileHeight = 64,
            .narrowRowsPerExpert = 40,
            .tallestTile = 160,
            // Most experts then need two tiles, which can share their weights.
            .crowdedRowsPerExpert = 192};
  }

private:
  SmallVector<gen::PackedMatrix, 2>
  matricesOf(GroupedMatmulOp op) const override {
    return gen::packedMatrices(op, resultOrderOf(op));
  }

  HopperCostModel costModel() const {
    return {schedule, plan.getMaxTokens(),
            [this](GroupedMatmulOp op) { return matricesOf(op); }};
  }

  int tileHeightOf(GroupedMatmulOp op) const override {
    return costModel().tileHeight(op);
  }

  int64_t flagsOf(GroupedMatmulOp op) const override {
    return costModel().scheduleOf(op).flags();
  }

  Value stagedInput(GroupedMatmulOp op) {
    gen::Rows source = denseRows(op.getInput());
    int64_t depth = op.getDepth();
    int64_t rows = getStaticElements(op.getInput().getType()) / depth;
    Value &staged = stagedInputs[{source.buffer, rows, depth}];
    if (!staged) {
      // The sort comes next, and can count while this runs. Only a variant for
      // one token count has its launches reordered.
      if (!op.isDense() && plan.getMinTokens() < plan.getMaxTokens())
        settledIds = plan.getDense(op.getSort().getIds());
      staged = plan.allocate("staged", {0, rows * gen::paddedWidth(depth) * 2});
      launch(gen::stageOperand(op.getLoc(), source, staged, rows, depth));
    }
    return staged;
  }

  void launchGemm(GroupedMatmulOp op) override {
    bool inputIsSorted = hasLayout(op.getInput(), operandRows);
    Value input = inputIsSorted ? plan.findStorage(op.getInput())->memory
                                : stagedInput(op);
    gen::SortedPairs sorted = rowsOfGemm(op);
    bool feedsMatmuls = resultOrderOf(op) == ColumnOrder::Operand;
    Value result = allocateProducts(op, feedsMatmuls ? "hidden" : "products");
    gen::HopperSchedule chosen = costModel().scheduleOf(op);
    Value partialSums;
    if (int64_t bytes = chosen.partialSumBytes(sorted.tileHeight))
      partialSums = plan.allocate("partial_sums", {bytes, 0});
    launch(gen::hopperGemm(describe(op, {input}, {result}), sorted,
                           inputIsSorted, chosen, partialSums));
    plan.bindPrivate(op, feedsMatmuls ? operandRows : naturalRows, result);
  }

  DenseMap<std::tuple<Value, int64_t, int64_t>, Value> stagedInputs;
};

} // namespace
} // namespace moe::gpu

std::unique_ptr<moe::TargetLowering>
moe::createHopperLowering(const Schedule &schedule) {
  return std::make_unique<gpu::Lowering<gpu::HopperVariant>>(schedule);
}
