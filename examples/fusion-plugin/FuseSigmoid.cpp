// Some graphs spell the sigmoid as tanh(x / 2) / 2 + 1 / 2. This pass makes one
// op of those three, after which moec fuses a router that is gated by them.

#include "moe/Dialect/Moe/MoeOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/Plugins/PassPlugin.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

static bool halvesAndAdds(moe::ScaleOp op, double bias) {
  return op && op.getScale().isExactlyValue(0.5) &&
         op.getBias().isExactlyValue(bias);
}

static LogicalResult fuseSigmoid(moe::ScaleOp outer,
                                 PatternRewriter &rewriter) {
  auto tanh = outer.getInput().getDefiningOp<moe::TanhOp>();
  if (!tanh || !halvesAndAdds(outer, 0.5))
    return failure();
  auto inner = tanh.getInput().getDefiningOp<moe::ScaleOp>();
  if (!halvesAndAdds(inner, 0))
    return failure();
  rewriter.replaceOpWithNewOp<moe::SigmoidOp>(outer, outer.getType(),
                                              inner.getInput());
  return success();
}

namespace {
struct FuseSigmoid : PassWrapper<FuseSigmoid, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FuseSigmoid)

  StringRef getArgument() const override { return "fuse-sigmoid"; }
  StringRef getDescription() const override {
    return "Turn a sigmoid that is spelled with tanh into moe.sigmoid";
  }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fuseSigmoid);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};
} // namespace

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "FuseSigmoid", "1.0",
          [] { PassRegistration<FuseSigmoid>(); }};
}
