// The layouts that a matmul's weights may have, and the pass that picks them.

#include "moe/KernelGen/Cpu/Matmul.h"
#include "moe/KernelGen/Encodings/PackedLayout.h"
#include "moe/KernelGen/Encodings/StripLayout.h"
#include "moe/Schedule/Checks.h"
#include "moe/Schedule/Graph.h"
#include "moe/Schedule/Passes.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "moe/Schedule/Passes.h.inc"

using Formats = SmallVector<const Format *, 2>;

static SmallVector<Attribute> listCpuLayouts(GroupedMatmulOp op,
                                             const Formats &formats,
                                             const Target &target) {
  const gen::InstructionSet &isa = gen::getInstructionSet(target);
  MLIRContext *context = op.getContext();
  SmallVector<Attribute> layouts;
  if (!isOffloaded(op) && llvm::all_of(formats, [&](const Format *format) {
        return gen::StripLayout::supports(isa, *format);
      }))
    layouts.push_back(StripsAttr::get(context, isa.stripWidth));
  layouts.push_back(FileLayoutAttr::get(context));
  return layouts;
}

/// Every matrix instruction takes f16, and only some GPUs can decode pairs of
/// bf16.
static Type findOperandType(GroupedMatmulOp op, const Formats &formats,
                            const Target &target) {
  MLIRContext *context = op.getContext();
  if (target.matrix == Target::Matrix::Fma)
    return Float32Type::get(context);
  bool needsNoDecoding = llvm::all_of(formats, [](const Format *format) {
    return format->element.encoding == Encoding::BF16;
  });
  if ((target.has(Target::Bf16Arithmetic) && !hasFineWeights(op)) ||
      (needsNoDecoding && target.multipliesBf16()))
    return BFloat16Type::get(context);
  return Float16Type::get(context);
}

static bool mayPermuteResults(GroupedMatmulOp op, const Target &target) {
  return decodesInWarpgroups(op, target) &&
         llvm::all_of(op->getUses(), [&](OpOperand &use) {
           auto user = dyn_cast<GroupedMatmulOp>(use.getOwner());
           return user && &use == &user.getInputMutable() &&
                  findProducer(user) && decodesInWarpgroups(user, target);
         });
}

/// Whether the experts are scattered; the best first. Vulkan promises buffers
/// of 1 GiB, and padding may add to a weight.
static SmallVector<bool> listScatterings(GroupedMatmulOp op,
                                         const Formats &formats,
                                         const Target &target) {
  if (!target.isVulkan() || op.isDense() || isOffloaded(op))
    return {false};
  constexpr int64_t largestWhole = int64_t{1000} << 20;
  int64_t rows = getShape(op.getWeights().front()).front() *
                 gen::paddedWidth(op.getNumColumns());
  bool isLarge = llvm::any_of(formats, [&](const Format *format) {
    return rows * format->rowBytes(static_cast<int64_t>(llvm::alignTo(
                      gen::paddedWidth(op.getDepth()), format->blockSize))) >
           largestWhole;
  });
  return {isLarge, !isLarge};
}

static SmallVector<Attribute> listGpuLayouts(GroupedMatmulOp op,
                                             const Formats &formats,
                                             const Target &target) {
  SmallVector<int64_t> depths;
  // Floats share no scale, and shallower tiles leave room for more stages.
  if (llvm::none_of(formats, std::mem_fn(&Format::isQuantized)))
    depths.push_back(gen::columnRun / 2);
  // A box's rows are as long as the swizzle.
  if (target.isVulkan() || !gen::mayStayInPlace(target, op))
    depths.push_back(gen::columnRun);
  SmallVector<ColumnOrder> orders;
  if (mayPermuteResults(op, target))
    orders.push_back(ColumnOrder::Permuted);
  orders.push_back(ColumnOrder::Natural);

  Type operand = findOperandType(op, formats, target);
  SmallVector<Attribute> layouts;
  for (int64_t depth : depths)
    for (ColumnOrder order : orders)
      for (bool isScattered : listScatterings(op, formats, target))
        for (bool isInPlace : {true, false})
          if (!isInPlace || (!isScattered && !isOffloaded(op) &&
                             gen::mayStayInPlace(target, op)))
            layouts.push_back(TilesAttr::get(op.getContext(), operand, depth,
                                             order, isScattered, isInPlace));
  return layouts;
}

/// The best first. One kernel reads all of the op's weights, so they share one.
static SmallVector<Attribute> listLayouts(GroupedMatmulOp op,
                                          const Target &target) {
  Formats formats;
  for (Value weight : op.getWeights())
    formats.push_back(getFormat(weight.getType()));
  return target.isGPU() ? listGpuLayouts(op, formats, target)
                        : listCpuLayouts(op, formats, target);
}

LogicalResult checkLayouts(GroupedMatmulOp op, const Target &target) {
  ArrayAttr layouts = getLayouts(op);
  if (!layouts)
    return op.emitOpError("has no layouts; run --moe-assign-layouts");
  SmallVector<Attribute> legal = listLayouts(op, target);
  if (llvm::all_equal(layouts) && llvm::is_contained(legal, layouts[0]))
    return success();
  return op.emitOpError() << "has the layouts " << layouts << ", but on "
                          << target.name
                          << " all must be the same one of: " << legal;
}

bool canMultiplyIntegers(GroupedMatmulOp op, const Target &target) {
  if (isa<StripsAttr>(getLayouts(op)[0]))
    return true;
  // A partial strip would be read past the end of the tensor.
  return op.getNumColumns() % gen::integerPartColumns == 0 &&
         llvm::all_of(op.getWeights(), [&](Value weight) {
           return gen::ByteDot::supports(gen::getInstructionSet(target),
                                         *getFormat(weight.getType()));
         });
}

namespace {

struct AssignLayouts : impl::AssignLayoutsPassBase<AssignLayouts> {
  void runOnOperation() override {
    const Target *target = requireTarget(getOperation());
    if (!target)
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      eraseUnusedOps(function);
      rotateInputs(function);
      for (auto op : function.getOps<GroupedMatmulOp>())
        if (takesSchedule(op, *target) && !getLayouts(op))
          op->setAttr(kLayoutsAttr,
                      ArrayAttr::get(&getContext(),
                                     SmallVector<Attribute>(
                                         op.getWeights().size(),
                                         listLayouts(op, *target).front())));
      if (failed(forEachProduct(function, *target,
                                [](Operation *) { return success(); })))
        return signalPassFailure();
    }
  }
};

} // namespace
} // namespace moe
