// The CPU runs every product by a model weight in one of its two schedules. The
// other plain kernels are already threaded loops over rows.

#include "../TargetLowering.h"
#include "Products.h"
#include "moe/Schedule/Graph.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

namespace {

class CpuLowering : public TargetLowering {
public:
  explicit CpuLowering(PlanBuilder &builder)
      : builder(builder), isa(getInstructionSet(builder.getTarget())) {}

  bool lower(Operation *op) override {
    auto multiply = [&](PlanBuilder &, Value weight, Value input,
                        const Placed &result) {
      launchFloatMatMul(builder, getKernel(op), weight, input, result);
    };
    if (auto route = dyn_cast<RouteOp>(op))
      lowerPlain(builder, route, multiply);
    else if (auto sort = dyn_cast<SortOp>(op))
      lowerSort(sort);
    else if (auto grouped = dyn_cast<GroupedMatmulOp>(op))
      lowerGroupedMatmul(grouped);
    else if (auto dense = dyn_cast<MulMatOp>(op);
             dense && takesSchedule(op, builder.getTarget()))
      multiply(builder, dense.getWeight(), dense.getInput(),
               placeResult(builder, dense));
    else
      return false;
    return true;
  }

private:
  struct Rounded {
    Value value;
    RoundedMemory rows;
  };

  void lowerSort(SortOp op) {
    sorts[op] = launchSerialSort(builder, op);
    builder.bind(op, {sorts[op].order});
  }

  CpuProductAttr getKernel(Operation *op) const {
    return cast<CpuProductAttr>(builder.getRange(op).getKernel());
  }

  /// Beside their codes, blocks hold the sums that `reader`'s formats need.
  RoundedRows describeBlocks(GroupedMatmulOp reader) const {
    SmallVector<ByteDot, 2> dots;
    for (Value weight : reader.getWeights())
      dots.emplace_back(isa, *getFormat(weight.getType()));
    return RoundedRows(dots);
  }

  RoundedMemory getRounded(Value value, const RoundedRows &layout) {
    for (const Rounded &known : rounded)
      if (known.value == value && known.rows.layout == layout)
        return known.rows;
    rounded.push_back({value, launchRounding(builder, value, layout)});
    return rounded.back().rows;
  }

  void lowerGroupedMatmul(GroupedMatmulOp op) {
    RangeAttr range = builder.getRange(op);
    GroupedLaunch launch{.op = op,
                         .kernel = getKernel(op),
                         .sorted = sorts.lookup(op.getSort())};
    if (range.getInput().has(RowTraits::BlockScaled))
      launch.input = getRounded(op.getInput(), describeBlocks(op));
    if (range.getOutput().has(RowTraits::BlockScaled)) {
      launch.result = allocateRounded(
          builder, op,
          describeBlocks(cast<GroupedMatmulOp>(*op->user_begin())));
      rounded.push_back({op, *launch.result});
      builder.bindEncoded(op, range.getOutput(), launch.result->memory);
    }
    launchGroupedMatmul(builder, launch);
  }

  PlanBuilder &builder;
  const InstructionSet &isa;
  DenseMap<Operation *, SortedTiles> sorts;
  SmallVector<Rounded, 4> rounded;
};

} // namespace

std::unique_ptr<TargetLowering> createCpuLowering(PlanBuilder &builder) {
  return std::make_unique<CpuLowering>(builder);
}

} // namespace moe
