#include "moe/Format/BlockExpr.h"

#include <algorithm>

namespace moe {

struct BlockExpr::Node {
  Kind kind;
  int32_t constant;
  std::vector<BlockExpr> operands;
  std::span<const uint16_t> table;
};

BlockExpr::BlockExpr(int32_t constant)
    : node(std::make_shared<Node>(Node{Kind::Constant, constant, {}})) {}

BlockExpr::BlockExpr(Kind kind, std::vector<BlockExpr> operands)
    : node(std::make_shared<Node>(Node{kind, 0, std::move(operands)})) {}

BlockExpr BlockExpr::lookUp(std::span<const uint16_t> entries,
                            const BlockExpr &position, int period) {
  BlockExpr expr;
  expr.node =
      std::make_shared<Node>(Node{Kind::Table, period, {position}, entries});
  return expr;
}

std::span<const uint16_t> BlockExpr::table() const { return node->table; }

BlockExpr::Kind BlockExpr::kind() const { return node->kind; }

int32_t BlockExpr::constant() const { return node->constant; }

std::span<const BlockExpr> BlockExpr::operands() const {
  return node->operands;
}

bool BlockExpr::readsBlock() const {
  return kind() == Kind::Byte ||
         std::ranges::any_of(node->operands, &BlockExpr::readsBlock);
}

int32_t BlockExpr::evaluate(int32_t index, const uint8_t *block) const {
  auto value = [&](unsigned position) {
    return operand(position).evaluate(index, block);
  };
  switch (kind()) {
  case Kind::Constant:
    return constant();
  case Kind::Index:
    return index;
  case Kind::Byte:
    return block[value(0)];
  case Kind::Table:
    return table()[value(0)];
  case Kind::Add:
    return value(0) + value(1);
  case Kind::Sub:
    return value(0) - value(1);
  case Kind::Mul:
    return value(0) * value(1);
  case Kind::Div:
    return value(0) / value(1);
  case Kind::Rem:
    return value(0) % value(1);
  case Kind::And:
    return value(0) & value(1);
  case Kind::Or:
    return value(0) | value(1);
  case Kind::Shl:
    return value(0) << value(1);
  case Kind::Shr:
    return static_cast<int32_t>(static_cast<uint32_t>(value(0)) >> value(1));
  case Kind::Less:
    return value(0) < value(1);
  case Kind::Select:
    return value(0) ? value(1) : value(2);
  }
  return 0;
}

} // namespace moe
