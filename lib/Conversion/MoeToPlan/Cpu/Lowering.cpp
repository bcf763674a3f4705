// The CPU runs every product by a model weight in one of its two schedules. The
// other plain kernels are already threaded loops over rows.

#include "../Plain/Plain.h"
#include "Products.h"
#include "moe/Conversion/MoeToPlan/TargetLowering.h"

using namespace mlir;
using namespace moe::gen;

namespace moe {

namespace {

class CpuVariant : public VariantLowering {
public:
  explicit CpuVariant(PlanBuilder &builder)
      : builder(builder), isa(getInstructionSet(builder.getTarget())) {}

  bool lower(Operation *op) override {
    if (auto route = dyn_cast<RouteOp>(op))
      lowerPlain(builder, route, launchFloatMatMul);
    else if (auto sort = dyn_cast<SortOp>(op))
      lowerSort(sort);
    else if (auto grouped = dyn_cast<GroupedMatmulOp>(op))
      lowerGroupedMatmul(grouped);
    else if (auto dense = dyn_cast<MulMatOp>(op);
             dense && dense.getWeight().getDefiningOp<WeightOp>())
      launchFloatMatMul(builder, dense.getWeight(), dense.getInput(),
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
    builder.bindPrivate(op, "order", sorts[op].order);
  }

  /// How the op wants its input, if it multiplies integers.
  std::optional<RoundedRows> findInputLayout(GroupedMatmulOp op) const {
    SmallVector<ByteDot, 2> readers;
    for (Value weight : op.getWeights()) {
      const Format &format = *getFormat(weight.getType());
      if (!StripLayout::supports(isa, format))
        return std::nullopt;
      readers.emplace_back(isa, format);
    }
    return RoundedRows(readers);
  }

  /// Set if nothing needs the result in f32.
  std::optional<RoundedRows> findResultLayout(GroupedMatmulOp op) const {
    if (!op->hasOneUse())
      return std::nullopt;
    OpOperand &use = *op->use_begin();
    auto user = dyn_cast<GroupedMatmulOp>(use.getOwner());
    if (!user || &use != &user.getInputMutable())
      return std::nullopt;
    return findInputLayout(user);
  }

  RoundedMemory getRounded(Value value, const RoundedRows &layout) {
    for (const Rounded &known : rounded)
      if (known.value == value && known.rows.layout == layout)
        return known.rows;
    rounded.push_back({value, launchRounding(builder, value, layout)});
    return rounded.back().rows;
  }

  void lowerGroupedMatmul(GroupedMatmulOp op) {
    GroupedLaunch launch{.op = op, .sorted = sorts.lookup(op.getSort())};
    if (std::optional<RoundedRows> input = findInputLayout(op)) {
      launch.input = getRounded(op.getInput(), *input);
      if (std::optional<RoundedRows> result = findResultLayout(op)) {
        launch.result = allocateRounded(builder, op, *result);
        rounded.push_back({op, *launch.result});
        builder.bindPrivate(op, "rounded", launch.result->memory);
      }
    }
    launchGroupedMatmul(builder, launch);
  }

  PlanBuilder &builder;
  const InstructionSet &isa;
  DenseMap<Operation *, SortedTiles> sorts;
  SmallVector<Rounded, 4> rounded;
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
