// The `moe` dialect: ggml's primitives and the fused ops, on tensors.

#ifndef MOE_DIALECT_MOE_MOEOPS_H
#define MOE_DIALECT_MOE_MOEOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "moe/Dialect/Moe/MoeDialect.h.inc"
#include "moe/Dialect/Moe/MoeEnums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "moe/Dialect/Moe/MoeTypes.h.inc"

namespace moe {

struct Format;

/// T, as a dimension.
inline constexpr int64_t kTokens = mlir::ShapedType::kDynamic;

/// A string on the module: the model's architecture.
inline constexpr llvm::StringLiteral kArchitectureAttr = "moe.architecture";
/// An integer on a function: the block's index in the model.
inline constexpr llvm::StringLiteral kLayerAttr = "moe.layer";
/// A string on an argument, a result or an op.
inline constexpr llvm::StringLiteral kNameAttr = "moe.name";
/// An integer on a function whose ports are static: the value of T inside it.
inline constexpr llvm::StringLiteral kTokensAttr = "moe.tokens";
/// A string on a primitive: why a fusion left it.
inline constexpr llvm::StringLiteral kUnfusedAttr = "moe.unfused";

/// The `moe.tokens` of a function, if it has one.
std::optional<int64_t> getFixedTokens(mlir::Operation *function);

/// The `moe.name` of a function's argument or result, else "arg0", "result0"...
std::string getArgumentName(mlir::Operation *function, unsigned index);
std::string getResultName(mlir::Operation *function, unsigned index);

/// The format of an element type, or of a tensor's elements. It is null for i32
/// and for a format without a description, which no matmul may have.
const Format *getFormat(mlir::Type type);
bool isRotated(mlir::Value weight);
/// The input of a product whose weights are all rotated; else null.
mlir::OpOperand *findRotatedInput(mlir::Operation *op);
mlir::Type getElementType(mlir::MLIRContext *context, const Format &format);

inline mlir::RankedTensorType getTensorType(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline llvm::ArrayRef<int64_t> getShape(mlir::Value value) {
  return getTensorType(value).getShape();
}
/// Whether the first dimension is T.
inline bool hasTokens(mlir::RankedTensorType type) {
  return type.isDynamicDim(0);
}
/// The number of elements when T is 1.
int64_t getStaticElements(mlir::RankedTensorType type);
/// Whether `type` has a shape that the dialect allows.
bool isTokenMajor(mlir::Type type);
/// The type of `value` with another last dimension.
mlir::RankedTensorType getTypeWithWidth(mlir::Value value, int64_t width);
/// The result type of a binary op.
mlir::Type getBroadcastType(mlir::Type lhs, mlir::Type rhs);

/// A `moe.route` as plain values. Operands that it lacks are null.
struct RouteSpec {
  mlir::Value input, router, logitBias, selectionBias, givenIds;
  int64_t k = 1;
  Gating gating = Gating::Softmax;
  bool rankLogits = false;
  int64_t groups = 1;
  int64_t groupsUsed = 1;
  Normalization normalization = Normalization::None;
  float epsilon = 0;
  float scale = 1;
};

/// An operand of a grouped matmul's epilogue.
struct Extra {
  ExtraKind kind;
  mlir::Value value;
};

namespace detail {
mlir::LogicalResult verifyElementwise(mlir::Operation *op);
} // namespace detail

/// Marks ops that compute each element alone, on f32 tensors or scalars.
template <typename Op>
struct Elementwise : mlir::OpTrait::TraitBase<Op, Elementwise> {
  static mlir::LogicalResult verifyTrait(mlir::Operation *op) {
    return detail::verifyElementwise(op);
  }
};

inline bool isElementwise(mlir::Operation *op) {
  return op->hasTrait<Elementwise>();
}

} // namespace moe

#define GET_OP_CLASSES
#include "moe/Dialect/Moe/MoeOps.h.inc"

#endif // MOE_DIALECT_MOE_MOEOPS_H
