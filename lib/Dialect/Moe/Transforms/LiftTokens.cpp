// Writes a fixed token count as T. Each op's new form computes the same at that
// count, and casts join it to whatever stays static. So a wrong guess about
// which dimension counts tokens could cost a fusion, but never a result.

#include "TokenForms.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace moe {

#define GEN_PASS_DEF_LIFTTOKENSPASS
#include "moe/Dialect/Moe/Transforms/Passes.h.inc"

using Role = TokenForm::Role;

namespace {

/// What an op that can start a fusion suggests as the token count.
struct Hint {
  /// Higher is surer.
  int certainty;
  int64_t tokens;
};

class Lifter {
public:
  Lifter(func::FuncOp function, int64_t tokens)
      : function(function), forms(function, tokens) {}

  /// Chooses `start`, and every op that values with tokens connect to it.
  void spreadFrom(Operation *start);
  /// Says whether there was anything to rewrite.
  bool rewrite();

private:
  Value getOperand(OpBuilder &builder, OpOperand &use,
                   const TokenForm::Operand &wanted);

  func::FuncOp function;
  TokenForms forms;
  DenseMap<Operation *, TokenForm> chosen;
  DenseSet<Value> perToken;
  /// For a static value, its elements in a shape with T.
  DenseMap<Value, Value> lifted;
};

} // namespace

static std::optional<Hint> getHint(Operation *op) {
  auto countRows = [&] {
    return llvm::product_of(getShape(op->getResult(0)).drop_back());
  };
  if (isa<MulMatIdOp>(op))
    return Hint{3, getShape(op->getResult(0)).front()};
  if (isa<ArgsortOp>(op))
    return Hint{2, countRows()};
  // The first two terms of a sum of slots.
  if (isa<AddOp>(op) && llvm::all_of(op->getOperands(), [](Value term) {
        return getProducer<ViewOp>(term) != nullptr;
      }))
    return Hint{1, countRows()};
  if (isa<MulMatOp>(op))
    return Hint{0, countRows()};
  return std::nullopt;
}

/// The count that most of the surest hints agree on.
static std::optional<int64_t> findTokenCount(func::FuncOp function) {
  llvm::MapVector<std::pair<int, int64_t>, int64_t> votes;
  for (Operation &op : function.getOps())
    if (std::optional<Hint> hint = getHint(&op);
        hint && hint->tokens <= INT32_MAX)
      ++votes[{hint->certainty, hint->tokens}];
  if (votes.empty())
    return std::nullopt;
  return llvm::max_element(votes,
                           [](const auto &a, const auto &b) {
                             return std::pair(a.first.first, a.second) <
                                    std::pair(b.first.first, b.second);
                           })
      ->first.second;
}

static bool isStatic(func::FuncOp function) {
  auto isFixed = [](Type type) {
    auto tensor = dyn_cast<TensorType>(type);
    return !tensor || tensor.hasStaticShape();
  };
  return llvm::all_of(function.getArgumentTypes(), isFixed) &&
         llvm::all_of(function.getOps(), [&](Operation &op) {
           return llvm::all_of(op.getResultTypes(), isFixed);
         });
}

void Lifter::spreadFrom(Operation *start) {
  SmallVector<Value> pending;
  auto reach = [&](Value value) {
    if (perToken.insert(value).second)
      pending.push_back(value);
  };
  // `via` is the operand through which tokens come to `op`, if any.
  auto choose = [&](Operation *op, OpOperand *via) {
    std::optional<TokenForm> form =
        op && !chosen.contains(op) ? forms.find(op) : std::nullopt;
    if (!form ||
        (via && form->operands[via->getOperandNumber()].role == Role::Shared))
      return;
    for (auto [value, operand] : llvm::zip(op->getOperands(), form->operands))
      if (operand.role == Role::PerToken)
        reach(value);
    reach(op->getResult(0));
    chosen[op] = std::move(*form);
  };
  choose(start, nullptr);
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    choose(value.getDefiningOp(), nullptr);
    for (OpOperand &use : value.getUses())
      if (use.getOwner()->getParentOp() == function)
        choose(use.getOwner(), &use);
  }
}

Value Lifter::getOperand(OpBuilder &builder, OpOperand &use,
                         const TokenForm::Operand &wanted) {
  Value value = use.get();
  Shape shape = wanted.shape;
  if (wanted.role == Role::PerToken ||
      (wanted.role == Role::Either && perToken.contains(value))) {
    Value &source = lifted[value];
    if (!source)
      source = TokenCastOp::create(builder, value.getLoc(),
                                   getTensorType(value).clone(shape), value);
    return reshape(builder, source, shape);
  }
  if (shape.front() != kTokens)
    return getShape(value) == ArrayRef(shape) ? value
                                              : reshape(builder, value, shape);
  shape.front() = 1;
  value = reshape(builder, value, shape);
  // A look-up does not broadcast its table.
  if (isa<GetRowsOp>(use.getOwner()))
    return RepeatOp::create(builder, value.getLoc(), value, wanted.shape);
  return value;
}

bool Lifter::rewrite() {
  for (Operation &op : llvm::make_early_inc_range(function.front())) {
    auto found = chosen.find(&op);
    if (found == chosen.end())
      continue;
    const TokenForm &form = found->second;
    OpBuilder builder(&op);
    for (auto [use, wanted] : llvm::zip(op.getOpOperands(), form.operands))
      use.set(getOperand(builder, use, wanted));
    if (auto view = dyn_cast<ViewOp>(op))
      view.setStrides(form.strides);

    Value result = op.getResult(0);
    builder.setInsertionPointAfter(&op);
    auto fixed =
        TokenCastOp::create(builder, op.getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(fixed, fixed);
    result.setType(getTensorType(result).clone(form.result));
    lifted[fixed] = result;
    perToken.insert(fixed);
  }
  return !chosen.empty();
}

namespace {
struct LiftTokens : impl::LiftTokensPassBase<LiftTokens> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock() || !isStatic(function))
      return;
    eraseDeadOps(function);
    std::optional<int64_t> tokens = findTokenCount(function);
    if (!tokens)
      return;
    Lifter lifter(function, *tokens);
    for (Operation &op : function.getOps())
      if (std::optional<Hint> hint = getHint(&op);
          hint && hint->tokens == tokens)
        lifter.spreadFrom(&op);
    if (!lifter.rewrite())
      return;
    function->setAttr(kTokensAttr,
                      Builder(&getContext()).getI64IntegerAttr(*tokens));
    eraseDeadOps(function);
  }
};
} // namespace

} // namespace moe
