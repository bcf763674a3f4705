// Questions about types and shapes.

#include "moe/Dialect/Moe/MoeOps.h"
#include "moe/Format/Format.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace moe {

const Format *getFormat(Type type) {
  type = getElementTypeOrSelf(type);
  if (auto quant = dyn_cast<QuantType>(type)) {
    const Format *format = findFormat(quant.getFormatName());
    return format && format->isQuantized() ? format : nullptr;
  }
  if (type.isF32())
    return findFormat("f32");
  if (type.isF16())
    return findFormat("f16");
  return type.isBF16() ? findFormat("bf16") : nullptr;
}

bool isRotated(Value weight) {
  const Format *format = getFormat(weight.getType());
  return format && format->isRotated;
}

OpOperand *findRotatedInput(Operation *op) {
  if (llvm::none_of(op->getOperands(), isRotated))
    return nullptr;
  if (auto matmul = dyn_cast<GroupedMatmulOp>(op);
      matmul && !llvm::all_of(matmul.getWeights(), isRotated))
    return nullptr;
  return TypeSwitch<Operation *, OpOperand *>(op)
      .Case<MulMatOp, MulMatIdOp, GroupedMatmulOp, RouteOp>(
          [](auto product) { return &product.getInputMutable(); })
      .Default(nullptr);
}

Type getElementType(MLIRContext *context, const Format &format) {
  if (format.isQuantized())
    return QuantType::get(context, format.name);
  if (format.name == "f16")
    return Float16Type::get(context);
  if (format.name == "bf16")
    return BFloat16Type::get(context);
  return Float32Type::get(context);
}

int64_t getStaticElements(RankedTensorType type) {
  return llvm::product_of(type.getShape().drop_front(hasTokens(type) ? 1 : 0));
}

bool isTokenMajor(Type type) {
  // Leaves room to multiply by an element's size, and add offsets, unchecked.
  constexpr int64_t kMaxElements = int64_t{1} << 48;
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || tensor.getRank() < 1 ||
      tensor.getRank() > 4)
    return false;
  int64_t elements = 1;
  for (int64_t size : tensor.getShape().drop_front(hasTokens(tensor) ? 1 : 0)) {
    if (size < 1 || size > kMaxElements / elements)
      return false;
    elements *= size;
  }
  return true;
}

RankedTensorType getTypeWithWidth(Value value, int64_t width) {
  SmallVector<int64_t> shape(getShape(value));
  shape.back() = width;
  return getTensorType(value).clone(shape);
}

Type getBroadcastType(Type lhs, Type rhs) {
  auto longer = dyn_cast<RankedTensorType>(lhs);
  auto shorter = dyn_cast<RankedTensorType>(rhs);
  if (!longer || !shorter)
    return lhs;
  if (longer.getRank() < shorter.getRank())
    std::swap(longer, shorter);
  SmallVector<int64_t> shape(longer.getShape());
  for (auto [size, other] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(shorter.getShape())))
    size =
        size == kTokens || other == kTokens ? kTokens : std::max(size, other);
  return longer.clone(shape);
}

} // namespace moe
