// Turns products with weights into grouped matmuls that have empty epilogues.

#include "Graph.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_FUSEMATMULPASS
#define GEN_PASS_DEF_FUSESHAREDPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

template <typename Product>
static void replaceWithGroupedMatmul(Product product, Value groups) {
  OpBuilder builder(product);
  auto matmul = GroupedMatmulOp::create(
      builder, product.getLoc(), product.getInput(), product.getWeight(),
      /*rowOffsets=*/ArrayRef<int64_t>{0}, getShape(product).back(), groups);
  Block &epilogue = matmul.getEpilogue().front();
  builder.setInsertionPointToStart(&epilogue);
  YieldOp::create(builder, product.getLoc(), epilogue.getArgument(0));
  product.replaceAllUsesWith(matmul.getResult());
  product.erase();
}

/// The values that a choice of experts, or their weights, are made from, back
/// to the nearest product. A grouped matmul may round its input, so none of
/// these may come from one.
static DenseSet<Value> findRoutingValues(func::FuncOp function) {
  DenseSet<Value> routing;
  for (Block &block : llvm::reverse(function)) {
    for (Operation &op : llvm::reverse(block)) {
      if (auto route = dyn_cast<RouteOp>(op)) {
        if (!route.getRouter())
          routing.insert(route.getInput());
      } else if (auto gather = dyn_cast<GetRowsOp>(op)) {
        if (getShape(gather).back() == 1)
          routing.insert(gather.getSource());
      } else if (isa<ArgsortOp>(op)) {
        routing.insert(op.getOperand(0));
      } else if (!isa<MulMatOp, OpaqueOp>(op) && op.getNumResults() == 1 &&
                 routing.contains(op.getResult(0))) {
        routing.insert_range(op.getOperands());
      }
    }
  }
  return routing;
}

namespace {

struct FuseMatmul : impl::FuseMatmulPassBase<FuseMatmul> {
  void runOnOperation() override {
    for (Block &block : getOperation())
      fuseBlock(block);
  }

  void fuseBlock(Block &block) {
    DenseMap<std::pair<Value, int64_t>, Value> sorts;
    for (auto product :
         llvm::make_early_inc_range(block.getOps<MulMatIdOp>())) {
      if (!hasTokens(product.getType())) {
        markUnfused(product,
                    "its token count is fixed, and is not the function's T");
        continue;
      }
      int64_t experts = getShape(product.getWeight())[0];
      Value &groups = sorts[{product.getIds(), experts}];
      if (!groups) {
        OpBuilder builder(product);
        groups = SortOp::create(builder, product.getLoc(),
                                builder.getType<GroupsType>(), product.getIds(),
                                experts);
      }
      replaceWithGroupedMatmul(product, groups);
    }
  }
};

struct FuseShared : impl::FuseSharedPassBase<FuseShared> {
  void runOnOperation() override {
    DenseSet<Value> routing = findRoutingValues(getOperation());
    for (MulMatOp product : collect<MulMatOp>(getOperation())) {
      ArrayRef<int64_t> shape = getShape(product);
      if (routing.contains(product))
        markUnfused(
            product,
            "a router's product stays in f32, so only moe.route could take it");
      else if (shape.size() != 2 || shape[0] != kTokens)
        markUnfused(product, "a dense matmul takes one row for each token");
      else if (shape[1] == 1)
        markUnfused(product, "a product with one row, such as a shared "
                             "expert's gate, stays in f32");
      else
        replaceWithGroupedMatmul(product, /*groups=*/Value());
    }
  }
};

} // namespace

} // namespace moe
