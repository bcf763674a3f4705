#include "TokenForms.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

using Role = TokenForm::Role;

constexpr size_t kMaxRank = 4;

static Shape join(ArrayRef<int64_t> front, ArrayRef<int64_t> back) {
  Shape shape(front);
  llvm::append_range(shape, back);
  return shape;
}

static TokenForm::Operand share(Value value) {
  return {Role::Shared, Shape(getShape(value))};
}

static int64_t countElements(Value value) {
  return getStaticElements(getTensorType(value));
}

TokenForms::TokenForms(func::FuncOp function, int64_t tokens) : tokens(tokens) {
  for (Operation &op : function.getOps())
    if (!isa<OpaqueOp>(op) && llvm::all_of(op.getOperands(), [&](Value value) {
          return constants.contains(value);
        }))
      constants.insert_range(op.getResults());
}

std::optional<Shape> TokenForms::withTokens(ArrayRef<int64_t> shape) const {
  // ggml's shapes have no rank, so one token may or may not have a dimension.
  if (tokens == 1 && shape.size() > 1 && shape.front() == 1)
    shape.consume_front();
  std::optional<Shape> rest = cutShape(shape, tokens);
  return rest ? std::optional(join({kTokens}, *rest)) : std::nullopt;
}

/// Fails if a row would span tokens.
std::optional<Shape>
TokenForms::withTokensInBatch(ArrayRef<int64_t> shape) const {
  if (llvm::product_of(shape.drop_back()) % tokens != 0)
    return std::nullopt;
  return withTokens(shape);
}

/// For an operand whose shape fits both roles.
Role TokenForms::guessRole(Value value) const {
  if (constants.contains(value))
    return Role::Shared;
  while (isa_and_present<ReshapeOp, ContOp, RepeatOp, CastOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return isa<BlockArgument>(value) ? Role::Either : Role::PerToken;
}

std::optional<TokenForm> TokenForms::findForBroadcast(Operation *op) const {
  Value result = op->getResult(0);
  std::optional<Shape> shape = withTokens(getShape(result));
  if (!shape)
    return std::nullopt;
  TokenForm form{.result = *shape};
  shape->front() = tokens;
  for (Value operand : op->getOperands()) {
    std::optional<Shape> own =
        reshapeBroadcast(getShape(operand), getShape(result), *shape);
    if (!own)
      return std::nullopt;
    bool isPerToken = own->front() == tokens;
    if (isPerToken)
      own->front() = kTokens;
    form.operands.push_back({isPerToken ? Role::PerToken : Role::Shared, *own});
  }
  if (tokens > 1 || op->getNumOperands() == 1)
    return form;

  // Beside a whole operand, a weight is a bias, and a row of a port may be one.
  for (unsigned side : {1, 0}) {
    Value operand = op->getOperand(side);
    if (form.operands[1 - side].role != Role::PerToken ||
        countElements(op->getOperand(1 - side)) != countElements(result) ||
        constants.contains(op->getOperand(1 - side)))
      continue;
    int64_t width = form.operands[side].shape.back();
    if (constants.contains(operand) ||
        (width > 1 && width == countElements(operand)))
      form.operands[side].role = guessRole(operand);
  }
  return form;
}

std::optional<TokenForm> TokenForms::findForView(ViewOp view) const {
  std::optional<ViewPart> part = cutView(view, tokens);
  if (!part)
    return std::nullopt;
  size_t unit = tokens == 1 && part->shape.size() > 1 && part->shape[0] == 1;
  return TokenForm{
      {{Role::PerToken, {kTokens, part->sourceBytes / kElementBytes}}},
      join({kTokens}, ArrayRef(part->shape).drop_front(unit)),
      join({part->sourceBytes}, ArrayRef(part->strides).drop_front(unit))};
}

/// For an op that maps each row of its last operand to a row.
std::optional<TokenForm> TokenForms::findForRows(Operation *op) const {
  std::optional<Shape> input =
      withTokensInBatch(getShape(op->getOperands().back()));
  if (!input)
    return std::nullopt;
  TokenForm form{.result = *input};
  form.result.back() = getShape(op->getResult(0)).back();
  if (auto product = dyn_cast<MulMatOp>(op))
    form.operands.push_back(share(product.getWeight()));
  form.operands.push_back({Role::PerToken, *input});
  return form;
}

std::optional<TokenForm> TokenForms::findForSlots(Operation *op) const {
  if (getShape(op->getOperands().back()).front() != tokens)
    return std::nullopt;
  auto lift = [](Value value) {
    return join({kTokens}, getShape(value).drop_front());
  };
  TokenForm form{.result = lift(op->getResult(0))};
  for (Value operand : op->getOperands())
    form.operands.push_back({Role::PerToken, lift(operand)});
  unsigned table = isa<MulMatIdOp>(op) ? 0 : 1;
  form.operands[table] = share(op->getOperand(table));
  return form;
}

std::optional<TokenForm> TokenForms::findForLookup(Operation *op) const {
  Value table = op->getOperand(0);
  Value ids = op->getOperands().back();
  ArrayRef<int64_t> matrix = getShape(table).take_back(2);
  int64_t count = countElements(ids);
  bool isOneTable = isa<GetRowsOp>(op) &&
                    countElements(table) == llvm::product_of(matrix) &&
                    guessRole(table) != Role::PerToken;

  // One number for each expert, as in a scale.
  if (isOneTable && matrix[1] == 1 && count % tokens == 0 &&
      getTensorType(table).getElementType().isF32())
    return TokenForm{{{tokens == 1 ? guessRole(table) : Role::Shared,
                       join({kTokens}, matrix)},
                      {Role::PerToken, {kTokens, count / tokens}}},
                     {kTokens, count / tokens, 1}};
  // One row for each token, as in a table of ids.
  if (isOneTable && count == tokens)
    return TokenForm{
        {{Role::Shared, Shape(matrix)}, {Role::PerToken, {kTokens}}},
        {kTokens, matrix[1]}};

  std::optional<Shape> pairs = withTokensInBatch(getShape(ids));
  if (!pairs)
    return std::nullopt;
  Shape tables = join(ArrayRef(*pairs).drop_back(), matrix);
  Shape rows = join(*pairs, {matrix[1]});
  if (isa<GetRowsOp>(op))
    return TokenForm{{{Role::PerToken, tables}, {Role::PerToken, *pairs}},
                     rows};
  return TokenForm{{{Role::PerToken, tables},
                    {Role::PerToken, rows},
                    {Role::PerToken, *pairs}},
                   tables};
}

std::optional<TokenForm> TokenForms::find(Operation *op) const {
  auto findForSameShape = [&](auto) -> std::optional<TokenForm> {
    std::optional<Shape> shape = withTokens(getShape(op->getResult(0)));
    if (!shape)
      return std::nullopt;
    return TokenForm{{op->getNumOperands(), {Role::PerToken, *shape}}, *shape};
  };
  std::optional<TokenForm> form =
      TypeSwitch<Operation *, std::optional<TokenForm>>(op)
          .Case<AddOp, SubOp, MulOp, DivOp, RepeatOp>(
              [&](auto) { return findForBroadcast(op); })
          .Case([&](ViewOp view) { return findForView(view); })
          .Case<MulMatOp, ArgsortOp, SoftMaxOp, RmsNormOp, SumRowsOp, Pool1dOp>(
              [&](auto) { return findForRows(op); })
          .Case<MulMatIdOp, AddIdOp>([&](auto) { return findForSlots(op); })
          .Case<GetRowsOp, SetRowsOp>([&](auto) { return findForLookup(op); })
          .Case<ReshapeOp, ContOp, CpyOp, CastOp>(findForSameShape)
          .Default([&](Operation *) {
            return isElementwise(op) ? findForSameShape(op) : std::nullopt;
          });
  return form && form->result.size() <= kMaxRank ? form : std::nullopt;
}

} // namespace moe
