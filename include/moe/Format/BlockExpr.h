// Integer expressions that say where a weight format keeps its bits.

#ifndef MOE_FORMAT_BLOCKEXPR_H
#define MOE_FORMAT_BLOCKEXPR_H

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace moe {

/// A function of an element's index in its block and of the block's bytes.
/// The host evaluates it, and the kernel generators emit it.
class BlockExpr {
public:
  enum class Kind : uint8_t {
    Constant,
    Index,
    Byte,  ///< The unsigned byte at offset `operand(0)`.
    Table, ///< Entry `operand(0)` of `table()`.
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    And,
    Or,
    Shl,
    Shr,
    Less,
    Select ///< `operand(0) ? operand(1) : operand(2)`; both are evaluated.
  };

  BlockExpr(int32_t constant = 0); // NOLINT(google-explicit-constructor)
  BlockExpr(Kind kind, std::vector<BlockExpr> operands);

  static BlockExpr index() { return {Kind::Index, {}}; }
  static BlockExpr byte(const BlockExpr &offset) {
    return {Kind::Byte, {offset}};
  }

  /// `entries` must outlive the expression. `position` changes only at
  /// multiples of `period` elements.
  static BlockExpr lookUp(std::span<const uint16_t> entries,
                          const BlockExpr &position, int period);

  Kind kind() const;
  int32_t constant() const;
  std::span<const uint16_t> table() const;
  int tablePeriod() const { return constant(); }
  std::span<const BlockExpr> operands() const;
  const BlockExpr &operand(unsigned position) const {
    return operands()[position];
  }
  /// False when the value follows from the index alone.
  bool readsBlock() const;

  /// `block` may be null unless `readsBlock()`.
  int32_t evaluate(int32_t index, const uint8_t *block) const;

private:
  struct Node;
  std::shared_ptr<const Node> node;
};

#define MOE_BLOCK_EXPR_OPERATOR(symbol, kind)                                  \
  inline BlockExpr operator symbol(const BlockExpr &a, const BlockExpr &b) {   \
    return {BlockExpr::Kind::kind, {a, b}};                                    \
  }
MOE_BLOCK_EXPR_OPERATOR(+, Add)
MOE_BLOCK_EXPR_OPERATOR(-, Sub)
MOE_BLOCK_EXPR_OPERATOR(*, Mul)
MOE_BLOCK_EXPR_OPERATOR(/, Div)
MOE_BLOCK_EXPR_OPERATOR(%, Rem)
MOE_BLOCK_EXPR_OPERATOR(&, And)
MOE_BLOCK_EXPR_OPERATOR(|, Or)
MOE_BLOCK_EXPR_OPERATOR(<<, Shl)
MOE_BLOCK_EXPR_OPERATOR(>>, Shr)
MOE_BLOCK_EXPR_OPERATOR(<, Less)
#undef MOE_BLOCK_EXPR_OPERATOR

} // namespace moe

#endif // MOE_FORMAT_BLOCKEXPR_H
