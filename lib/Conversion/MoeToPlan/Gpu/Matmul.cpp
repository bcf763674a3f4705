// The grouped matmul, as a matvec or as a GEMM.

#include "Lowering.h"

#include "moe/KernelGen/Encodings/TilePacker.h"
#include "moe/KernelGen/Gpu/MultistageGemm.h"
#include "moe/KernelGen/Gpu/WarpgroupGemm.h"
#include "moe/Schedule/Graph.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace moe {

gen::Matmul GpuLowering::describe(GroupedMatmulOp op, gen::Rows input,
                                  gen::Rows result) {
  gen::Matmul matmul{.target = target,
                     .op = op,
                     .matrices = gen::packedMatrices(target, op),
                     .extras = dense(op.getExtras()),
                     .input = input,
                     .result = result};
  if (isOffloaded(op)) {
    matmul.weights.assign(matmul.matrices.size(), slots);
    matmul.places = places;
    matmul.offsetsInSlot = offsetsInSlot.at(op);
    return matmul;
  }
  for (auto [weight, firstRow, layout, matrix] :
       llvm::zip(op.getWeights(), op.getRowOffsets(), getLayouts(op),
                 matmul.matrices)) {
    if (matrix.inPlace) {
      matmul.weights.push_back(matrix.hasColumns() ? plan.getColumns(weight)
                                                   : plan.getDense(weight));
      continue;
    }
    std::string key =
        llvm::formatv("{0} of rows {1}+{2} in runs of {3}", layout, firstRow,
                      matrix.rows, matrix.tilesPerWarp);
    matmul.weights.push_back(plan.getPackedWeight(weight, key, [&] {
      int64_t experts = op.isDense() ? 1 : getShape(weight).front();
      int64_t rows =
          getStaticElements(getTensorType(weight)) / matrix.columns / experts;
      return gen::packWeights(op.getLoc(), matrix, experts, rows, firstRow);
    }));
  }
  return matmul;
}

void GpuLowering::launchMatvec(GroupedMatmulOp op, gen::Rows result,
                               gen::MatvecOperands operands) {
  RangeAttr range = plan.getRange(op);
  auto schedule = cast<MatvecAttr>(range.getKernel());
  gen::Matmul matmul =
      describe(op, encodedRows(op.getInput(), range.getInput()), result);
  if (!op.isDense()) {
    operands.ids = getOwnIds(op.getSort());
    // The cache has needed the ids already.
    if (schedule.getReroutes() && !isOffloaded(op))
      operands.router = routers.at(findRouter(op));
    Value routing = operands.router ? operands.router->logits : operands.ids;
    // What the producer of the input read was written at least two launches
    // ago, in any order of the launches.
    operands.idsAreSettled =
        routingBehind.lookup(matmul.input.buffer) == routing;
    routingBehind[result.buffer] = routing;
  }
  plan.launch(gen::groupedMatvec(matmul, schedule, operands));
}

void GpuLowering::launchGemm(GroupedMatmulOp op) {
  RangeAttr range = plan.getRange(op);
  auto warpgroups = dyn_cast<WarpgroupGemmAttr>(range.getKernel());
  bool sortsInput =
      range.getInput().has(RowTraits::Sorted) &&
      !(findProducer(op) && storedRows(op.getInput()).has(RowTraits::Sorted));
  // Hopper's sort follows the staging if it can, and counts the ids while that
  // runs. Only a variant for one token count has its launches reordered.
  Value position;
  if (!warpgroups || sortsInput)
    position = sortedFor(op, /*idsAreSettled=*/false).position;
  else if (!op.isDense())
    getOwnIds(op.getSort());
  plan::LaunchOp beforeStaging = plan.getLastLaunch();
  gen::Rows input = sortsInput ? sortRows(op.getInput(), range.getInput(),
                                          op.getSort(), position)
                               : encodedRows(op.getInput(), range.getInput());
  gen::SortedPairs sorted =
      sortedFor(op, plan.getLastLaunch() != beforeStaging &&
                        plan.getMinTokens() < plan.getMaxTokens());

  bool isHidden = range.getOutput().has(RowTraits::Permuted);
  gen::Rows result =
      allocateRows(op, range.getOutput(), isHidden ? "hidden" : "products");
  gen::Matmul matmul = describe(op, input, result);
  if (warpgroups) {
    int64_t bytes = gen::partialSumBytes(warpgroups);
    Value partialSums =
        bytes ? plan.allocate("partial_sums", {bytes, 0}) : Value();
    plan.launch(gen::warpgroupGemm(matmul, warpgroups, sorted, partialSums));
  } else {
    plan.launch(gen::multistageGemm(
        matmul, cast<MultistageGemmAttr>(range.getKernel()), sorted));
  }
  plan.bindEncoded(op, result.encoding, result.buffer);
  positions[op] = sorted.position;
}

void GpuLowering::lowerOp(GroupedMatmulOp op) {
  auto matvec = dyn_cast<MatvecAttr>(plan.getRange(op).getKernel());
  if (!matvec)
    launchGemm(op);
  else if (matvec.getSumsSlots())
    plan.bind(op, {}); // It runs with the combine.
  else
    launchMatvec(op, {plan.getDestination(op)});
}

} // namespace moe
