// The grouped matmul, as a matvec or as a GEMM.

#include "Lowering.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace moe::gpu {

static constexpr int64_t mostSummedSlots = 64;

Value Variant::packedWeight(GroupedMatmulOp op, unsigned index,
                            const gen::PackedMatrix &matrix) {
  Value weight = op.getWeights()[index];
  int64_t firstRow = op.getRowOffsets()[index];
  std::string key =
      llvm::formatv("rows {0}+{1} depth {2} tiles {3} order {4}", firstRow,
                    matrix.rows, matrix.tile.depth, matrix.tilesPerWarp,
                    static_cast<int>(matrix.resultOrder));
  if (matrix.tile.atom.isF16)
    key += " scaled";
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
                     .matrices = matricesOf(op),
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

gen::SortedPairs Variant::rowsOfGemm(GroupedMatmulOp op) {
  return op.isDense() ? gen::SortedPairs{.tileHeight = tileHeightOf(op)}
                      : sortedBy(op.getSort());
}

/// A GEMM's padded bf16 rows.
Value Variant::allocateProducts(GroupedMatmulOp op, StringRef name) {
  int64_t rows = op.isDense() ? 1 : op.getSort().getNumSlots();
  return plan.allocate(name,
                       {0, rows * gen::paddedWidth(op.getNumColumns()) * 2});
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

} // namespace moe::gpu
