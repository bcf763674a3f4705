// How an op on static shapes reads once its token count is written as T.

#ifndef MOE_LIB_DIALECT_MOE_TRANSFORMS_TOKENFORMS_H
#define MOE_LIB_DIALECT_MOE_TRANSFORMS_TOKENFORMS_H

#include "Graph.h"

namespace moe {

/// An op's shapes with T. It computes the same when T is the fixed count.
struct TokenForm {
  enum class Role {
    /// Each token has its own part of the operand.
    PerToken,
    /// All tokens read the whole operand, as they do a weight.
    Shared,
    /// With one token the shapes cannot tell. The operand is shared unless
    /// another op reads it per token.
    Either
  };
  struct Operand {
    Role role;
    /// Starts with T unless the op reads the operand in its static shape.
    Shape shape;
  };

  llvm::SmallVector<Operand, 3> operands;
  Shape result;
  /// For a view.
  Shape strides;
};

class TokenForms {
public:
  TokenForms(mlir::func::FuncOp function, int64_t tokens);

  /// Empty if `op` mixes tokens, or its shapes do not divide into tokens.
  std::optional<TokenForm> find(mlir::Operation *op) const;

private:
  std::optional<Shape> withTokens(llvm::ArrayRef<int64_t> shape) const;
  std::optional<Shape> withTokensInBatch(llvm::ArrayRef<int64_t> shape) const;
  TokenForm::Role guessRole(mlir::Value value) const;
  std::optional<TokenForm> findForBroadcast(mlir::Operation *op) const;
  std::optional<TokenForm> findForView(ViewOp view) const;
  std::optional<TokenForm> findForRows(mlir::Operation *op) const;
  std::optional<TokenForm> findForSlots(mlir::Operation *op) const;
  std::optional<TokenForm> findForLookup(mlir::Operation *op) const;

  int64_t tokens;
  /// The values that follow from the model's weights alone.
  llvm::DenseSet<mlir::Value> constants;
};

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_TRANSFORMS_TOKENFORMS_H
