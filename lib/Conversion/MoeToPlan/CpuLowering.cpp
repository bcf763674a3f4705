// The CPU runs every product by a model weight in its blocked schedule. The
// other plain kernels are already threaded loops over rows.

#include "Plain/Plain.h"
#include "moe/Conversion/MoeToPlan/TargetLowering.h"
#include "moe/KernelGen/Cpu/BlockedMatmul.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

static BlockedMatmul::Weight describeWeight(Value weight, int64_t firstRow) {
  ArrayRef<int64_t> shape = getShape(weight);
  return {getFormat(weight.getType()),
          shape.size() > 1 ? shape[shape.size() - 2] : 1, firstRow};
}

/// The rows are those of `result`: a number of them, or a number a token.
static plan::Grid getGrid(const BlockedMatmul &matmul, bool perToken,
                          int64_t rows) {
  if (perToken)
    return {rows, BlockedMatmul::blockRows, matmul.getColumnBlocks()};
  return plan::Grid::constant(
      llvm::divideCeilSigned(rows, BlockedMatmul::blockRows) *
      matmul.getColumnBlocks());
}

static void launchMatMul(PlanBuilder &builder, Value weight, Value input,
                         const Placed &result) {
  BlockedMatmul matmul{.weights = {describeWeight(weight, 0)},
                       .depth = getShape(weight).back(),
                       .columns = result.type.getShape().back()};
  bool perToken = hasTokens(result.type);
  int64_t rows = getStaticElements(result.type) / matmul.columns;
  SmallVector<Use> uses{reads(builder.getDense(input)),
                        reads(builder.getDense(weight)),
                        writes(result.storage.memory)};
  builder.launch("mul_mat", {}, getGrid(matmul, perToken, rows), uses,
                 [&](ArrayRef<Val> pointers, Val tokens) {
                   matmul.emit(
                       {.rows = wide(rows) * (perToken ? tokens : 1),
                        .input = pointers[0],
                        .weights = pointers[1],
                        .result = pointers[2]},
                       [](const Vals &sums, Val, Val, Val) { return sums[0]; });
                 });
}

static void launchGroupedMatmul(PlanBuilder &builder, GroupedMatmulOp op) {
  BlockedMatmul matmul{.depth = op.getDepth(), .columns = op.getNumColumns()};
  SmallVector<Use> uses{reads(builder.getDense(op.getInput()))};
  for (auto [weight, first] : llvm::zip(op.getWeights(), op.getRowOffsets())) {
    matmul.weights.push_back(describeWeight(weight, first));
    uses.push_back(reads(builder.getDense(weight)));
  }
  for (Value extra : op.getExtras())
    uses.push_back(reads(builder.getDense(extra)));
  int64_t slots = 1;
  if (SortOp sort = op.getSort()) {
    slots = sort.getNumSlots();
    matmul.experts = static_cast<int64_t>(sort.getExperts());
    matmul.firstExpert = static_cast<int64_t>(sort.getFirstExpert());
    matmul.rowsPerInput = slots / getShape(op.getInput())[1];
    uses.push_back(reads(builder.getDense(sort.getIds())));
    uses.push_back(reads(builder.findStorage(sort)->memory));
  }
  uses.push_back(writes(builder.getDestination(op)));

  builder.launch(
      "grouped_matmul", {}, getGrid(matmul, true, slots), uses,
      [&](ArrayRef<Val> pointers, Val tokens) {
        BlockedMatmul::Operands operands{.rows = wide(tokens) * slots};
        operands.input = pointers.consume_front();
        operands.result = pointers.consume_back();
        if (!op.isDense()) {
          operands.order = pointers.consume_back();
          operands.ids = pointers.consume_back();
        }
        operands.weights = pointers.take_front(matmul.weights.size());
        ArrayRef<Val> extras = pointers.drop_front(matmul.weights.size());
        matmul.emit(
            operands, [&](const Vals &sums, Val expert, Val pair, Val column) {
              return finishElement(op, sums, extras, expert, pair, column);
            });
      });
}

namespace {

class CpuVariant : public VariantLowering {
public:
  explicit CpuVariant(PlanBuilder &builder) : builder(builder) {}

  bool lower(Operation *op) override {
    if (auto route = dyn_cast<RouteOp>(op))
      lowerPlain(builder, route, launchMatMul);
    else if (auto sort = dyn_cast<SortOp>(op))
      builder.bindPrivate(sort, "order", launchSerialSort(builder, sort));
    else if (auto grouped = dyn_cast<GroupedMatmulOp>(op))
      launchGroupedMatmul(builder, grouped);
    else if (auto dense = dyn_cast<MulMatOp>(op);
             dense && dense.getWeight().getDefiningOp<WeightOp>())
      launchMatMul(builder, dense.getWeight(), dense.getInput(),
                   placeResult(builder, dense));
    else
      return false;
    return true;
  }

private:
  PlanBuilder &builder;
};

class CpuLowering : public TargetLowering {
  std::unique_ptr<VariantLowering>
  beginVariant(PlanBuilder &builder) const override {
    return std::make_unique<CpuVariant>(builder);
  }
};

} // namespace

std::unique_ptr<TargetLowering> createCpuLowering() {
  return std::make_unique<CpuLowering>();
}

} // namespace moe
