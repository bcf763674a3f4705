// The grouped matmul, as a matvec or as a GEMM.

#include "Lowering.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace moe::hopper {

using gen::ColumnOrder;

static constexpr int64_t mostSummedSlots = 64;

/// Both paths share the packed weights, so this depends on the graph alone.
static ColumnOrder resultOrderOf(GroupedMatmulOp op) {
  bool feedsOnlyMatmuls = llvm::all_of(op->getUses(), [&](OpOperand &use) {
    auto user = dyn_cast<GroupedMatmulOp>(use.getOwner());
    return user && &use == &user.getInputMutable() &&
           user.getGroups() == op.getGroups();
  });
  return feedsOnlyMatmuls ? ColumnOrder::Operand : ColumnOrder::Natural;
}

int Variant::tileHeightOf(GroupedMatmulOp op) const {
  return gen::hopperTileHeight(gen::packedMatrices(op, resultOrderOf(op)),
                               schedule.tileHeight);
}

Value Variant::packedWeight(GroupedMatmulOp op, unsigned index,
                            const gen::PackedMatrix &matrix) {
  Value weight = op.getWeights()[index];
  int64_t firstRow = op.getRowOffsets()[index];
  std::string key =
      llvm::formatv("rows {0}+{1} depth {2} tiles {3} order {4}", firstRow,
                    matrix.rows, matrix.tile.depth, matrix.tilesPerWarp,
                    static_cast<int>(matrix.resultOrder));
  return plan.getPackedWeight(weight, key, [&] {
    int64_t experts = op.isDense() ? 1 : getShape(weight).front();
    int64_t rows =
        getStaticElements(getTensorType(weight)) / matrix.columns / experts;
    auto [kernel, grid] = gen::packWeights(op.getLoc(), matrix, rows, firstRow);
    return Packing{kernel, grid, experts, matrix.expertBytes()};
  });
}

gen::Matmul Variant::describe(GroupedMatmulOp op, gen::Rows input,
                              gen::Rows result) {
  gen::Matmul matmul{.op = op,
                     .matrices = gen::packedMatrices(op, resultOrderOf(op)),
                     .extras = dense(op.getExtras()),
                     .input = input,
                     .result = result};
  for (auto [index, matrix] : llvm::enumerate(matmul.matrices))
    matmul.weights.push_back(packedWeight(op, index, matrix));
  return matmul;
}

void Variant::launchMatvec(GroupedMatmulOp op, gen::Rows result,
                           std::optional<gen::SlotSum> slotSum) {
  gen::Matmul matmul = describe(op, denseRows(op.getInput()), result);
  gen::MatvecOptions options{.slotSum = std::move(slotSum),
                             .typicalTokens = schedule.typicalTokens,
                             .warps = schedule.matvecWarps};
  if (!op.isDense()) {
    options.ids = plan.getDense(op.getSort().getIds());
    if (auto router = routers.find(options.ids); router != routers.end())
      options.router = router->second;
    // What the producer of the input read was written at least two launches
    // ago, in any order of the launches.
    options.idsAreSettled =
        idsBehind.lookup(matmul.input.buffer) == options.ids;
    idsBehind[result.buffer] = options.ids;
  }
  launch(gen::groupedMatvec(matmul, options));
}

Value Variant::stagedInput(GroupedMatmulOp op) {
  gen::Rows source = denseRows(op.getInput());
  int64_t depth = op.getDepth();
  int64_t rows = getStaticElements(op.getInput().getType()) / depth;
  Value &staged = stagedInputs[{source.buffer, rows, depth}];
  if (!staged) {
    staged = plan.allocate("staged", {0, rows * gen::paddedWidth(depth) * 2});
    launch(gen::stageOperand(op.getLoc(), source, staged, rows, depth));
  }
  return staged;
}

void Variant::launchGemm(GroupedMatmulOp op) {
  gen::SortedPairs sorted =
      op.isDense() ? gen::SortedPairs{.tileHeight = tileHeightOf(op)}
                   : sortedBy(op.getSort());
  bool inputIsSorted = hasLayout(op.getInput(), operandRows);
  Value input =
      inputIsSorted ? plan.findStorage(op.getInput())->memory : stagedInput(op);
  bool feedsMatmuls = resultOrderOf(op) == ColumnOrder::Operand;
  int64_t rows = op.isDense() ? 1 : op.getSort().getNumSlots();
  Value result =
      plan.allocate(feedsMatmuls ? "hidden" : "products",
                    {0, rows * gen::paddedWidth(op.getNumColumns()) * 2});
  launch(
      gen::hopperGemm(describe(op, {input}, {result}), sorted, inputIsSorted));
  plan.bindPrivate(op, feedsMatmuls ? operandRows : naturalRows, result);
}

bool Variant::lowerOp(GroupedMatmulOp op) {
  if (!schedule.takesMatvec) {
    launchGemm(op);
    return true;
  }
  auto combine =
      op->hasOneUse() ? dyn_cast<CombineOp>(*op->user_begin()) : CombineOp();
  if (combine && combine.getSource() == op &&
      combine.getNumSlots() <= mostSummedSlots)
    plan.bindPrivate(op, deferredMatvec);
  else
    launchMatvec(op, {plan.getDestination(op)});
  return true;
}

} // namespace moe::hopper
