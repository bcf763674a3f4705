#include "moe/Dialect/Moe/Transforms/EmptySlots.h"

#include "Graph.h"
#include "SlotMask.h"

using namespace mlir;

namespace moe {

bool SlotIds::operator==(const SlotIds &other) const {
  auto key = [](const SlotIds &of) {
    return std::tuple(stripReshapes(of.ids), of.firstSlot, of.slots,
                      of.firstExpert, of.experts);
  };
  return key(*this) == key(other);
}

/// The number of runs that `slots` cuts a value into, for each token if the
/// ids have T.
static int64_t countRuns(const SlotIds &slots) {
  int64_t tokens = getShape(slots.ids).front();
  return slots.slots * (tokens == kTokens ? 1 : tokens);
}

/// A view may take a part of every slot, or of one.
static std::optional<SlotIds> selectSlots(ViewOp view, SlotIds slots) {
  if (cutView(view, countRuns(slots)))
    return slots;
  std::optional<ViewPart> token = cutView(view, countRuns(slots) / slots.slots);
  if (!token)
    return std::nullopt;
  int64_t slotBytes = token->sourceBytes / slots.slots;
  int64_t slot = static_cast<int64_t>(view.getOffset()) / slotBytes;
  if (token->end > (slot + 1) * slotBytes)
    return std::nullopt;
  slots.firstSlot += slot;
  slots.slots = 1;
  return slots;
}

EmptySlots::EmptySlots(func::FuncOp function) {
  for (Operation &op : function.getOps())
    if (std::optional<SlotIds> slots = visit(&op);
        slots &&
        (slots->firstExpert != 0 || !areIdsValid(slots->ids, slots->experts)))
      values[op.getResult(0)] = *slots;
}

std::optional<SlotIds> EmptySlots::lookup(Value value) const {
  auto found = values.find(value);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

std::optional<SlotIds> EmptySlots::lookupFactors(CombineOp combine) const {
  std::optional<SlotIds> slots = lookup(combine.getSource());
  return slots && combine.getNumSlots() % slots->slots == 0 ? slots
                                                            : std::nullopt;
}

std::optional<SlotIds> EmptySlots::visitElementwise(Operation *op) const {
  Value result = op->getResult(0);
  auto isWhole = [&](Value operand) {
    return hasSameElements(operand, result);
  };
  for (Value candidate : llvm::make_filter_range(op->getOperands(), isWhole)) {
    std::optional<SlotIds> slots = lookup(candidate);
    auto isZero = [&](Value operand) {
      return (isWhole(operand) && lookup(operand) == slots) ||
             (isa<AddOp, SubOp>(op) &&
              isLookedUpBySlot(operand, result, *slots));
    };
    if (slots && givesZero(op, isZero))
      return slots;
  }
  return std::nullopt;
}

std::optional<SlotIds> EmptySlots::visit(Operation *op) const {
  if (auto product = dyn_cast<MulMatIdOp>(op))
    return getSlotIds(product.getIds(), getShape(product.getWeight()).front());
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op); matmul && !matmul.isDense())
    return getSlotIds(matmul.getSort());
  if (isElementwise(op))
    return visitElementwise(op);
  if (!isa<ReshapeOp, ContOp, ViewOp, AddIdOp, RmsNormOp>(op))
    return matchSlotMask(op);

  std::optional<SlotIds> slots = lookup(op->getOperand(0));
  if (!slots || isa<ReshapeOp, ContOp>(op))
    return slots;
  if (auto view = dyn_cast<ViewOp>(op))
    return selectSlots(view, *slots);
  if (auto add = dyn_cast<AddIdOp>(op))
    return slots == getSlotIds(add.getIds(), getShape(add.getBias()).front())
               ? slots
               : std::nullopt;
  auto norm = cast<RmsNormOp>(op);
  int64_t rows = getStaticElements(norm.getType()) / getShape(norm).back();
  return !norm.getEpsilon().isZero() && rows % countRuns(*slots) == 0
             ? slots
             : std::nullopt;
}

} // namespace moe
