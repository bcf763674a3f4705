// The matmuls of every GPU target but Hopper's own.

#include "Lowering.h"

#include "moe/KernelGen/CurrentTarget.h"
#include "moe/KernelGen/Gpu/MultistageGemm.h"
#include "moe/KernelGen/Gpu/RowScale.h"

using namespace mlir;

namespace moe::gpu {
namespace {

class PortableVariant : public Variant {
public:
  using Variant::Variant;

  static Preferences preferences() {
    const Target &target = gen::target();
    int64_t residentWarps = int64_t{target.multiprocessors} *
                            target.multiprocessor.threads / target.warpSize;
    return {.mostMatvecTokens = 8,
            .matvecWarps = llvm::bit_floor<uint32_t>(residentWarps * 3 / 4),
            // Low tiles leave registers for more blocks, whose loads of weights
            // bound a short batch.
            .narrowTileHeight = 32,
            .narrowRowsPerExpert = 20,
            .tallestTile = 96};
  }

private:
  struct Input {
    Value rows;
    /// Of their scales, if they are f16.
    Value roots;
  };

  SmallVector<gen::PackedMatrix, 2>
  matricesOf(GroupedMatmulOp op) const override {
    return gen::packedMatrices(op, gen::ColumnOrder::Natural);
  }

  int tileHeightOf(GroupedMatmulOp op) const override {
    return gen::multistageTileHeight(matricesOf(op), schedule.tileHeight);
  }

  /// Whether an earlier GEMM left the op's input in the order that it needs.
  bool hasSortedInput(GroupedMatmulOp op) const {
    return hasLayout(op.getInput(), naturalRows) &&
           op.getInput().getDefiningOp<GroupedMatmulOp>().getGroups() ==
               op.getGroups();
  }

  Input stagedInput(GroupedMatmulOp op) {
    bool isF16 = matricesOf(op).front().tile.atom.isF16;
    gen::Rows source =
        hasSortedInput(op) ? rowsOf(op.getInput()) : denseRows(op.getInput());
    if (source.isPadded && !isF16)
      return {source.buffer};
    int64_t depth = op.getDepth();
    int64_t rows = getStaticElements(op.getInput().getType()) / depth;
    Input &staged = stagedInputs[{source.buffer, rows, depth, isF16}];
    if (staged.rows)
      return staged;
    staged.rows =
        plan.allocate("staged", {0, rows * gen::paddedWidth(depth) * 2});
    if (isF16) {
      staged.roots = plan.allocate("scales", {0, rows * 4});
      launch(gen::stageScaledRows(op.getLoc(), source, staged.rows,
                                  staged.roots, rows, depth));
    } else {
      launch(gen::stageOperand(op.getLoc(), source, staged.rows, rows, depth,
                               gen::ColumnOrder::Natural));
    }
    return staged;
  }

  void launchGemm(GroupedMatmulOp op) override {
    gen::SortedPairs sorted = rowsOfGemm(op);
    Input input = stagedInput(op);
    Value result = allocateProducts(op, "products");
    gen::Matmul matmul = describe(op, {input.rows}, {result});
    matmul.inputRoots = input.roots;
    launch(gen::multistageGemm(matmul, sorted, hasSortedInput(op)));
    plan.bindPrivate(op, naturalRows, result);
  }

  DenseMap<std::tuple<Value, int64_t, int64_t, int>, Input> stagedInputs;
};

} // namespace
} // namespace moe::gpu

std::unique_ptr<moe::TargetLowering>
moe::createPortableGpuLowering(const Schedule &schedule) {
  return std::make_unique<gpu::Lowering<gpu::PortableVariant>>(schedule);
}
