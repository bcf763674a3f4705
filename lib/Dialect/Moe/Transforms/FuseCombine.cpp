// Fuses the reduction: first the sum of a tensor's slots, then the factors that
// multiplied the tensor. It follows values, so the order of ops never matters.

#include "Graph.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_FUSECOMBINEPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

/// Each factor is an operand of the kernel, so their number has a bound.
constexpr size_t kMaxFactors = 8;

namespace {

class SumFuser {
public:
  explicit SumFuser(bool reassociate) : reassociate(reassociate) {}

  /// Fuses `add` if it completes a sum in order. Call it on each add in turn.
  void extendSum(AddOp add);
  /// Looks at a tree of adds that `extendSum` left. Reasons go on a view, since
  /// a later pass may take the adds.
  void visitTree(AddOp root);

private:
  bool coversEachSlotOnce(ArrayRef<Value> views);
  void explainStrides(ViewOp view);

  bool reassociate;
  /// For a sum of slots in order from the first, the last of them.
  DenseMap<Value, SlotView> partialSums;
  /// Sources whose sum has been given its reason.
  DenseSet<Value> explained;
};

} // namespace

static Value createCombine(OpBuilder &builder, Operation *sum,
                           const SlotView &slot) {
  int64_t width = getStaticElements(getTensorType(sum->getResult(0)));
  Value source = reshape(builder, slot.source, {kTokens, slot.slots, width});
  return CombineOp::create(builder, sum->getLoc(), source, ValueRange());
}

static bool addsEqualShapes(Operation *op) {
  return isa_and_present<AddOp>(op) && llvm::all_equal(op->getOperandTypes());
}

void SumFuser::extendSum(AddOp add) {
  for (unsigned side : {0, 1}) {
    Value earlier = add->getOperand(side);
    bool isPartial = partialSums.contains(earlier);
    SlotView last = isPartial ? partialSums.at(earlier) : matchSlot(earlier);
    SlotView next = matchSlot(add->getOperand(1 - side));
    if (!last.source || (!isPartial && last.index != 0) ||
        next.source != last.source || next.index != last.index + 1)
      continue;
    if (isPartial && !earlier.hasOneUse()) {
      if (explained.insert(last.source).second)
        markUnfused(earlier.getDefiningOp(),
                    llvm::formatv("the sum of the first {0} of {1} slots "
                                  "has another user",
                                  next.index, next.slots));
      return;
    }
    OpBuilder builder(add);
    if (next.index + 1 == next.slots)
      add.replaceAllUsesWith(createCombine(builder, add, next));
    else
      partialSums[add] = next;
    return;
  }
}

void SumFuser::explainStrides(ViewOp view) {
  ArrayRef<int64_t> shape = getShape(view.getSource());
  if (shape.size() != 3 || shape[0] != kTokens ||
      !explained.insert(view.getSource()).second)
    return;
  SmallVector<int64_t> dense = getDenseStrides(shape);
  markUnfused(
      view,
      llvm::formatv("a slot has {0} elements, strides [{1}, 4] and an "
                    "offset that is a multiple of {2}, but this view has "
                    "{3} elements, strides [{4}] and offset {5}",
                    shape[2], dense[0], dense[1], getShape(view).back(),
                    llvm::iterator_range(view.getStrides()), view.getOffset()));
}

bool SumFuser::coversEachSlotOnce(ArrayRef<Value> views) {
  SlotView any = matchSlot(views.front());
  auto miss = [&](int64_t slot, StringRef fault) {
    if (explained.insert(any.source).second)
      markUnfused(
          views.front().getDefiningOp(),
          llvm::formatv("slot {0} of {1} is {2}", slot, any.slots, fault));
    return false;
  };
  DenseSet<int64_t> seen;
  for (Value view : views)
    if (int64_t slot = matchSlot(view).index; !seen.insert(slot).second)
      return miss(slot, "added twice");
  for (int64_t slot = 0; slot < any.slots; ++slot)
    if (!seen.contains(slot))
      return miss(slot, "missing from the sum");
  return true;
}

void SumFuser::visitTree(AddOp root) {
  llvm::MapVector<Value, SmallVector<Value>> slotsBySource;
  SmallVector<Value> terms;
  SmallVector<Value> pending{root.getRhs(), root.getLhs()};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (addsEqualShapes(op) && value.hasOneUse()) {
      pending.append({op->getOperand(1), op->getOperand(0)});
    } else if (SlotView slot = matchSlot(value); slot.slots > 1) {
      slotsBySource[slot.source].push_back(value);
    } else {
      if (auto view = dyn_cast_if_present<ViewOp>(op); view && !slot.source)
        explainStrides(view);
      terms.push_back(value);
    }
  }

  OpBuilder builder(root);
  SmallVector<Value> combines;
  for (auto &[source, views] : slotsBySource) {
    if (!coversEachSlotOnce(views))
      terms.append(views);
    else if (reassociate)
      combines.push_back(createCombine(builder, root, matchSlot(views[0])));
    else
      markUnfused(views.front().getDefiningOp(),
                  "the slots are not added from left to right, before "
                  "all else; reassociate=true allows the change in "
                  "rounding");
  }
  if (combines.empty())
    return;
  Value sum = combines.front();
  for (Value term : llvm::drop_begin(llvm::concat<Value>(combines, terms)))
    sum = AddOp::create(builder, root.getLoc(), sum, term);
  root.replaceAllUsesWith(sum);
}

/// With one slot there is no add: an expert's row only loses a dimension.
static void fuseSingleSlot(Operation &op) {
  if (!isa<ReshapeOp, ContOp, ViewOp>(op))
    return;
  Value result = op.getResult(0);
  Value source = op.getOperand(0);
  if (isa<ViewOp>(op) && matchSlot(result).slots != 1)
    return;
  ArrayRef<int64_t> shape = getShape(result);
  Operation *producer = source.getDefiningOp();
  if (!producer || shape.size() != 2 ||
      !llvm::equal(getShape(source), ArrayRef<int64_t>{kTokens, 1, shape[1]}))
    return;
  if (isa<MulMatIdOp, AddIdOp, GroupedMatmulOp>(producer) ||
      (isa<MulOp>(producer) &&
       matchBroadcast(producer, {kTokens, 1, 1}).first)) {
    OpBuilder builder(&op);
    result.replaceAllUsesWith(createCombine(builder, &op, {source, 1}));
  }
}

/// Slots are also summed as the rows of their transpose.
static void fuseTransposedSum(SumRowsOp sum) {
  auto view = getProducer<ViewOp>(sum.getInput());
  if (!view || !hasTokens(view.getType()) ||
      !hasSameElements(view, view.getSource()))
    return;
  int64_t slots = getShape(sum.getInput()).back();
  int64_t rowBytes = getStaticElements(sum.getType()) * kElementBytes;
  if (getShape(view).size() != 3 || getShape(view).back() != slots ||
      !llvm::equal(
          view.getStrides(),
          ArrayRef<int64_t>{slots * rowBytes, kElementBytes, rowBytes}))
    return;
  OpBuilder builder(sum);
  Value combine = createCombine(builder, sum, {view.getSource(), slots});
  sum.replaceAllUsesWith(reshape(builder, combine, getShape(sum)));
}

/// Whether `factor` is a scale for each expert that the matmul which made
/// `rows` can look up itself.
static bool belongsInEpilogue(Value rows, Value factor) {
  Operation *producer = rows.getDefiningOp();
  return isa_and_present<MulMatIdOp, AddIdOp>(producer) &&
         matchExpertTable(factor, producer->getOperands().back());
}

static void absorbFactors(CombineOp combine) {
  OpBuilder builder(combine);
  int64_t slots = combine.getNumSlots();
  Value source = combine.getSource();
  SmallVector<Value> factors(combine.getFactors());
  while (auto mul = source.getDefiningOp<MulOp>()) {
    auto [rows, factor] = matchBroadcast(mul, {kTokens, slots, 1});
    if (!factor || belongsInEpilogue(rows, factor) ||
        factors.size() >= kMaxFactors)
      break;
    if (!source.hasOneUse()) {
      markUnfused(mul, "the weighted slots have a user besides their sum");
      break;
    }
    factors.insert(factors.begin(), reshape(builder, factor, {kTokens, slots}));
    source = rows;
  }
  combine.getSourceMutable().set(source);
  combine.getFactorsMutable().assign(factors);
}

namespace {
struct FuseCombine : impl::FuseCombinePassBase<FuseCombine> {
  using Base::Base;

  // Dead ops would look like users, so each step ends by erasing them.
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    SumFuser sums(reassociate);
    eraseDeadOps(function);

    for (Operation &op : function.getOps()) {
      if (addsEqualShapes(&op))
        sums.extendSum(cast<AddOp>(op));
      else if (auto sum = dyn_cast<SumRowsOp>(op))
        fuseTransposedSum(sum);
      else
        fuseSingleSlot(op);
    }
    eraseDeadOps(function);

    auto isRoot = [](AddOp add) {
      return addsEqualShapes(add) &&
             !(add->hasOneUse() && addsEqualShapes(*add->user_begin()));
    };
    for (AddOp root : llvm::filter_to_vector(collect<AddOp>(function), isRoot))
      sums.visitTree(root);
    eraseDeadOps(function);

    for (CombineOp combine : collect<CombineOp>(function))
      absorbFactors(combine);
    eraseDeadOps(function);
  }
};
} // namespace

} // namespace moe
