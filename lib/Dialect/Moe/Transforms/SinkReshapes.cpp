#include "SinkReshapes.h"

using namespace mlir;

namespace moe {

/// Gives `op` a result of another shape, and its users the old one.
static void setResultShape(Operation *op, ArrayRef<int64_t> shape) {
  Value result = op->getResult(0);
  if (getShape(result) == shape)
    return;
  OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
  auto old = ReshapeOp::create(builder, op->getLoc(), result.getType(), result);
  result.replaceAllUsesExcept(old, old);
  result.setType(getTensorType(result).clone(shape));
}

/// Restates an elementwise op in `shape`, if its broadcasts allow that.
static bool moveToShape(Operation *op, ArrayRef<int64_t> shape) {
  ArrayRef<int64_t> old = getShape(op->getResult(0));
  if (old == shape)
    return true;
  SmallVector<Shape, 2> shapes;
  for (Value operand : op->getOperands()) {
    std::optional<Shape> own = reshapeBroadcast(getShape(operand), old, shape);
    if (!own)
      return false;
    while (own->size() > 1 && own->front() == 1)
      own->erase(own->begin());
    shapes.push_back(*own);
  }
  OpBuilder builder(op);
  for (auto [operand, own] : llvm::zip(op->getOpOperands(), shapes))
    operand.set(reshape(builder, operand.get(), own));
  setResultShape(op, shape);
  return true;
}

ReshapeSinker::Origin ReshapeSinker::visitView(ViewOp view) {
  Value source = view.getSource();
  Origin origin = origins.lookup(source);
  int64_t width = getShape(view).back();
  if (origin != Origin::Other && matchColumns(view)) {
    view.setStrides(getDenseStrides(getShape(source)));
    setResultShape(view, getTypeWithWidth(source, width).getShape());
    return origin;
  }
  if (!isRowPerToken(view, width) || !view.getType().getElementType().isF32())
    return Origin::Other;
  view.setStrides({view.getStrides().front(), view.getStrides().back()});
  setResultShape(view, {kTokens, width});
  return Origin::Sum;
}

ReshapeSinker::Origin ReshapeSinker::visitElementwise(Operation *op) {
  Value result = op->getResult(0);
  Value leader;
  unsigned whole = 0;
  unsigned slots = 0;
  for (Value operand : op->getOperands()) {
    if (!hasSameElements(operand, result))
      continue;
    Value root = stripReshapes(operand);
    ++whole;
    slots += origins.lookup(root) == Origin::Slots;
    if (origins.lookup(root) > origins.lookup(leader))
      leader = root;
  }
  if (!leader)
    return Origin::Other;

  // A single slot that is added to a whole row has become the sum.
  int64_t width = getShape(leader).back();
  if (isa<AddOp>(op) && whole == 2 && slots > 0 &&
      isRowPerToken(leader, width) &&
      (slots == 1 || getShape(result).size() == 2))
    return moveToShape(op, {kTokens, width}) ? Origin::Sum : Origin::Other;
  return moveToShape(op, getShape(leader)) ? origins.at(leader) : Origin::Other;
}

/// Turns a slot times its own weight into a slot of all the weighted slots.
Value ReshapeSinker::weighSlotsTogether(MulOp mul) {
  for (unsigned side : {0, 1}) {
    Value rows = mul->getOperand(side);
    Value factor = stripReshapes(mul->getOperand(1 - side));
    SlotView slot = matchSlot(rows);
    auto weight = factor.getDefiningOp<ViewOp>();
    if (slot.slots < 2 || rows.getType() != mul.getType() || !weight ||
        origins.lookup(slot.source) != Origin::Slots ||
        getShape(slot.source)[1] != slot.slots)
      continue;
    SlotView own = matchSlot(factor);
    if (own.slots != slot.slots || own.index != slot.index ||
        !isRowPerToken(factor, 1))
      continue;
    OpBuilder builder(mul);
    Value weighted =
        MulOp::create(builder, mul.getLoc(), slot.source,
                      reshape(builder, own.source, {kTokens, slot.slots, 1}));
    Operation *view = builder.clone(*rows.getDefiningOp());
    view->setOperand(0, weighted);
    origins[weighted] = Origin::Slots;
    origins[view->getResult(0)] = Origin::Sum;
    return view->getResult(0);
  }
  return {};
}

void ReshapeSinker::visit(Operation *op) {
  if (op->getNumResults() != 1 || !isTokenMajor(op->getResult(0).getType()) ||
      !hasTokens(getTensorType(op->getResult(0))))
    return;
  Value result = op->getResult(0);
  Origin origin = Origin::Other;
  if (isa<MulMatIdOp, AddIdOp>(op)) {
    origin = Origin::Slots;
  } else if (auto matmul = dyn_cast<GroupedMatmulOp>(op)) {
    origin = matmul.isDense() ? Origin::DenseProduct : Origin::Slots;
  } else if (isa<CombineOp>(op)) {
    origin = Origin::Sum;
  } else if (auto product = dyn_cast<MulMatOp>(op)) {
    Value input = product.getInput();
    int64_t depth = getShape(input).back();
    if (!isRowPerToken(input, depth))
      return;
    OpBuilder builder(op);
    product.getInputMutable().set(reshape(builder, input, {kTokens, depth}));
    setResultShape(op, {kTokens, getShape(result).back()});
    origin = Origin::DenseProduct;
  } else if (auto view = dyn_cast<ViewOp>(op)) {
    origin = visitView(view);
  } else if (isElementwise(op)) {
    origin = visitElementwise(op);
  }
  origins[result] = origin;
  if (auto mul = dyn_cast<MulOp>(op))
    if (Value slot = weighSlotsTogether(mul))
      mul.replaceAllUsesWith(slot);
}

} // namespace moe
