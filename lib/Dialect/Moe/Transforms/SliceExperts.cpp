// Keeps a range of the experts, and proves that the slices add up to the whole.

#include "Graph.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_SLICEEXPERTSPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

namespace {

/// Describes a value whose slices add up to its value with all the experts.
/// Values without one are whole: the same in every slice.
struct Share {
  /// If set, each slot's row is whole in the slice that holds its id's expert,
  /// and zero in the others.
  Value ids;
};

class Slicer {
public:
  Slicer(int64_t begin, int64_t end) : begin(begin), end(end) {}

  LogicalResult slice(func::FuncOp function);

private:
  bool isWhole(Value value) const { return !shares.contains(value); }
  Value sliceTensor(OpBuilder &builder, Value tensor, int64_t experts) const;
  void sliceOperands(GroupedMatmulOp matmul) const;
  std::optional<Share> visit(Operation *op);
  std::optional<Share> visitMatmul(GroupedMatmulOp matmul);
  std::optional<Share> visitCombine(CombineOp combine);
  std::optional<Share> visitRows(Operation *op);
  std::optional<Share> visitLinear(Operation *op);

  int64_t begin;
  int64_t end;
  DenseMap<Value, Share> shares;
};

} // namespace

Value Slicer::sliceTensor(OpBuilder &builder, Value tensor,
                          int64_t experts) const {
  Location location = tensor.getLoc();
  RankedTensorType type = getTensorType(tensor);
  if (auto weight = tensor.getDefiningOp<WeightOp>();
      weight && type.getDimSize(0) == experts) {
    SmallVector<int64_t> shape(type.getShape());
    shape[0] = end - begin;
    auto first = static_cast<int64_t>(weight.getFirstExpert().value_or(0));
    return WeightOp::create(
        builder, location, type.clone(shape), weight.getNameAttr(),
        builder.getI64IntegerAttr(first + begin),
        builder.getI64IntegerAttr(weight.getSourceShape()[0]),
        weight.getColumnMajor());
  }
  SmallVector<int64_t> shape{end - begin, getStaticElements(type) / experts};
  if (type.getRank() == 3 && type.getDimSize(0) == experts)
    shape = {end - begin, type.getDimSize(1), type.getDimSize(2)};
  SmallVector<int64_t> strides = getDenseStrides(shape);
  return ViewOp::create(builder, location, tensor, shape, begin * strides[0],
                        strides);
}

void Slicer::sliceOperands(GroupedMatmulOp matmul) const {
  OpBuilder builder(matmul);
  auto experts = static_cast<int64_t>(matmul.getSort().getExperts());
  DenseMap<Value, Value> slices;
  auto replace = [&](OpOperand &operand) {
    Value &slice = slices[operand.get()];
    if (!slice)
      slice = sliceTensor(builder, operand.get(), experts);
    operand.set(slice);
  };
  llvm::for_each(matmul.getWeightsMutable(), replace);
  for (auto [index, extra] : llvm::enumerate(matmul.getExtrasMutable()))
    if (ExtraKind kind = matmul.getExtraKind(index);
        kind == ExtraKind::Expert || kind == ExtraKind::ExpertColumn)
      replace(extra);
}

/// Whether an op is linear in the operands that `isPart` picks out.
static bool isLinear(Operation *op, function_ref<bool(Value)> isPart) {
  size_t parts = llvm::count_if(op->getOperands(), isPart);
  return TypeSwitch<Operation *, bool>(op)
      .Case<ReshapeOp, ContOp, ViewOp, RepeatOp, SumRowsOp, CastOp>(
          [](auto) { return true; })
      .Case<AddOp, SubOp>([&](auto) { return parts == 2; })
      .Case<MulOp, MulMatOp>([&](auto) { return parts == 1; })
      .Case([&](DivOp divide) { return !isPart(divide.getRhs()); })
      .Case([&](GetRowsOp lookup) { return !isPart(lookup.getIds()); })
      .Case([](ScaleOp scale) { return scale.getBias().isZero(); })
      .Default(false);
}

static bool hasLinearEpilogue(GroupedMatmulOp matmul) {
  Block &epilogue = matmul.getEpilogue().front();
  DenseSet<Value> parts;
  parts.insert_range(
      epilogue.getArguments().take_front(matmul.getWeights().size()));
  auto isPart = [&](Value value) { return parts.contains(value); };
  for (Operation &op : epilogue.without_terminator()) {
    if (llvm::none_of(op.getOperands(), isPart))
      continue;
    if (!isLinear(&op, isPart))
      return false;
    parts.insert(op.getResult(0));
  }
  return isPart(epilogue.getTerminator()->getOperand(0));
}

std::optional<Share> Slicer::visitMatmul(GroupedMatmulOp matmul) {
  if (!llvm::all_of(matmul.getExtras(), [&](Value v) { return isWhole(v); }))
    return std::nullopt;
  if (matmul.isDense())
    return hasLinearEpilogue(matmul) ? Share{} : std::optional<Share>();
  Value ids = matmul.getSort().getIds();
  if (!isWhole(matmul.getInput()) && shares.at(matmul.getInput()).ids != ids)
    return std::nullopt;
  sliceOperands(matmul);
  return Share{ids};
}

std::optional<Share> Slicer::visitCombine(CombineOp combine) {
  auto isPart = [&](Value value) { return !isWhole(value); };
  if (llvm::any_of(combine.getFactors(), isPart))
    return std::nullopt;
  if (begin == 0)
    return Share{};
  SmallVector<Value> parts =
      llvm::filter_to_vector(SmallVector<Value>(combine.getAddends()), isPart);
  if (isWhole(combine.getSource())) {
    combine.getFactorsMutable().clear();
    combine.getSourceMutable().set(parts.front());
    parts.erase(parts.begin());
  }
  combine.getAddendsMutable().assign(parts);
  return Share{};
}

/// An op that keeps rows apart, and a zero row zero, may be of any form.
std::optional<Share> Slicer::visitRows(Operation *op) {
  auto isPart = [&](Value value) { return !isWhole(value); };
  Share share = shares.at(*llvm::find_if(op->getOperands(), isPart));
  for (Value operand : llvm::make_filter_range(op->getOperands(), isPart))
    if (!share.ids || shares.at(operand).ids != share.ids ||
        operand.getType() != op->getResult(0).getType())
      return std::nullopt;
  if (auto divide = dyn_cast<DivOp>(op); divide && isPart(divide.getRhs()))
    return std::nullopt;
  auto norm = dyn_cast<RmsNormOp>(op);
  if ((norm && !norm.getEpsilon().isZero()) || givesZero(op, isPart))
    return share;
  return std::nullopt;
}

std::optional<Share> Slicer::visitLinear(Operation *op) {
  auto isPart = [&](Value value) { return !isWhole(value); };
  if (isLinear(op, isPart))
    return Share{};
  Value part = *llvm::find_if(op->getOperands(), isPart);
  if (!isa<AddOp>(op) || part.getType() != op->getResult(0).getType())
    return std::nullopt;
  if (begin != 0)
    op->getResult(0).replaceAllUsesWith(part);
  return Share{};
}

std::optional<Share> Slicer::visit(Operation *op) {
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op))
    return visitMatmul(matmul);
  if (auto combine = dyn_cast<CombineOp>(op))
    return visitCombine(combine);
  if (std::optional<Share> rows = visitRows(op))
    return rows;
  return visitLinear(op);
}

LogicalResult Slicer::slice(func::FuncOp function) {
  SmallVector<SortOp> sorts = collect<SortOp>(function);
  if (!function.getOps<SortTablesOp>().empty())
    return emitError(function.getLoc(), "cannot slice moe.sort_tables");
  if (sorts.empty() || !function.getOps<MulMatIdOp>().empty())
    return emitError(function.getLoc(), "cannot slice experts that are not in "
                                        "grouped matmuls; fuse them first");
  for (SortOp sort : sorts)
    if (begin < 0 || begin >= end ||
        static_cast<uint64_t>(end) > sort.getExperts())
      return emitError(function.getLoc(), "cannot keep experts ")
             << begin << ":" << end
             << "; give LO:HI with 0 <= LO < HI <= " << sort.getExperts();
  if (llvm::all_of(sorts, [&](SortOp sort) {
        return sort.getExperts() == static_cast<uint64_t>(end - begin);
      }))
    return success();

  for (GroupedMatmulOp matmul : function.getOps<GroupedMatmulOp>())
    for (Value weight : matmul.getWeights())
      if (!matmul.isDense() && isa<BlockArgument>(weight) &&
          !getTensorType(weight).getElementType().isF32())
        return emitError(matmul.getLoc(),
                         "cannot slice experts that are an argument of ")
               << getTensorType(weight).getElementType()
               << "; make them f32 or a moe.weight";

  for (Operation &op : function.getOps()) {
    auto matmul = dyn_cast<GroupedMatmulOp>(op);
    if (op.getNumResults() == 0 ||
        ((!matmul || matmul.isDense()) &&
         llvm::all_of(op.getOperands(), [&](Value v) { return isWhole(v); })))
      continue;
    std::optional<Share> share = visit(&op);
    if (!share)
      return emitError(op.getLoc(), "cannot slice the experts: ")
             << op.getName() << " is not linear in their sum, so the slices "
             << "would not add up to the whole";
    shares[op.getResult(0)] = *share;
  }

  for (SortOp sort : sorts) {
    sort.setFirstExpert(sort.getFirstExpert() + begin);
    sort.setExperts(end - begin);
  }
  eraseDeadOps(function);
  return success();
}

namespace {
struct SliceExperts : impl::SliceExpertsPassBase<SliceExperts> {
  using Base::Base;

  void runOnOperation() override {
    eraseDeadOps(getOperation());
    if (failed(Slicer(begin, end).slice(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace moe
