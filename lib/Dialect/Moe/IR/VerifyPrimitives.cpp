// The verifiers of ggml's primitives.

#include "Verify.h"

#include "moe/Format/Format.h"

#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;

namespace moe {

/// Whether tiling `from` can give `to`. Nothing but 1 is sure to divide T.
static bool repeatsTo(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  return from.size() <= to.size() &&
         llvm::all_of(llvm::zip(llvm::reverse(from), llvm::reverse(to)),
                      [](auto sizes) {
                        auto [part, whole] = sizes;
                        if (part == kTokens || whole == kTokens)
                          return part == whole || part == 1;
                        return whole % part == 0;
                      });
}

static LogicalResult verifyRepeats(Operation *op, Value from, Value to) {
  if (repeatsTo(getShape(from), getShape(to)))
    return success();
  return op->emitOpError("cannot repeat ")
         << formatShape(getShape(from)) << " to " << formatShape(getShape(to));
}

static LogicalResult verifySameElementType(Operation *op) {
  Type source = getTensorType(op->getOperand(0)).getElementType();
  if (source == getTensorType(op->getResult(0)).getElementType())
    return success();
  return op->emitOpError("expects a result of ") << source << " elements";
}

LogicalResult detail::verifyElementwise(Operation *op) {
  Value result = op->getResult(0);
  bool isScalar = isa<GroupedMatmulOp>(op->getParentOp());
  for (Type type : llvm::concat<Type>(SmallVector<Type>(op->getOperandTypes()),
                                      SmallVector<Type>{result.getType()}))
    if (type.isF32() != isScalar)
      return op->emitOpError("takes scalars in an epilogue, and tensors "
                             "elsewhere");
  if (isScalar || op->getNumOperands() == 1)
    return success();
  for (Value operand : op->getOperands())
    if (failed(verifyRepeats(op, operand, result)))
      return failure();
  Type expected = getBroadcastType(op->getOperand(0).getType(),
                                   op->getOperand(1).getType());
  return verifyShape(op, "the result", result,
                     cast<RankedTensorType>(expected).getShape());
}

LogicalResult ClampOp::verify() {
  if (getMin() <= getMax())
    return success();
  return emitOpError("expects min <= max");
}

LogicalResult GluOp::verify() {
  bool hasAlpha = getKind() == GluKind::SwiGluOai;
  bool hasLimit = hasAlpha || getKind() == GluKind::SwiGluClamp;
  if (getAlpha().has_value() != hasAlpha || getLimit().has_value() != hasLimit)
    return emitOpError() << stringifyGluKind(getKind()) << " takes "
                         << (hasAlpha   ? "an alpha and a limit"
                             : hasLimit ? "a limit and no alpha"
                                        : "no alpha and no limit");
  if (hasLimit && !(getLimitAttr().getValueAsDouble() > 0))
    return emitOpError("expects a positive limit");
  return success();
}

LogicalResult WeightOp::verify() {
  if (getName().empty())
    return emitOpError("needs the name of a tensor");
  if (hasTokens(getType()))
    return emitOpError("cannot depend on T");
  if (getFirstExpert().has_value() != getSourceExperts().has_value())
    return emitOpError(
        "needs both first_expert and source_experts, or neither");
  auto first = static_cast<int64_t>(getFirstExpert().value_or(0));
  int64_t count = getType().getDimSize(0);
  int64_t all = getSourceShape()[0];
  if (first < 0 || all < count || first > all - count)
    return emitOpError("cannot take ")
           << count << " experts from expert " << first << " of " << all;
  const Format *format = getFormat(getType());
  if (format && format->isQuantized() && getFirstExpert() &&
      getType().getRank() == 1)
    return emitOpError("cannot slice within a quantised row");
  if (getColumnMajor() &&
      (!format || format->isQuantized() || getType().getRank() != 3))
    return emitOpError("can be column_major only as experts' floats [E, N, K]");
  int64_t width = getType().getShape().back();
  if (format && width % format->blockSize != 0)
    return emitOpError("has rows of ")
           << width << " elements, which do not fill "
           << StringRef(format->name) << " blocks of " << format->blockSize;
  return success();
}

static bool isOnlyReturned(Operation *op) {
  return llvm::all_of(op->getUsers(), [&](Operation *user) {
    return user->hasTrait<OpTrait::ReturnLike>() ||
           (isa<CastOp>(op) && isa<TokenCastOp>(user) && isOnlyReturned(user));
  });
}

LogicalResult CastOp::verify() {
  bool widens = getType().getElementType().isF32();
  if (widens == getSource().getType().getElementType().isF32())
    return emitOpError("converts only between f32 and f16 or bf16");
  Value source = getSource();
  if (auto tokens = source.getDefiningOp<TokenCastOp>())
    source = tokens.getSource();
  if (widens ? !isa<BlockArgument>(source) : !isOnlyReturned(*this))
    return emitOpError("converts only a function's arguments and results");
  return success();
}

LogicalResult ViewOp::verify() {
  constexpr int64_t kElementBytes = 4;
  RankedTensorType source = getSource().getType();
  ArrayRef<int64_t> shape = getType().getShape();
  auto offset = static_cast<int64_t>(getOffset());
  if (failed(verifySameElementType(*this)))
    return failure();
  if (getStrides().size() != shape.size())
    return emitOpError("expects ")
           << shape.size() << " strides, but has " << getStrides().size();
  auto isInvalid = [](int64_t bytes) {
    return bytes < 0 || bytes % kElementBytes != 0;
  };
  if (isInvalid(offset) || llvm::any_of(getStrides(), isInvalid))
    return emitOpError("expects its offset and strides to be multiples of 4 "
                       "bytes, and not negative");

  // In bounds at T = 1, and growing no faster than the source, covers every T.
  int64_t sourceBytes = getStaticElements(source) * kElementBytes;
  std::optional<int64_t> end = llvm::checkedAdd(offset, kElementBytes);
  for (auto [size, stride] : llvm::zip(shape, getStrides()))
    if (end && size != kTokens)
      end = llvm::checkedMulAdd(size - 1, stride, *end);
  if (!end || *end > sourceBytes)
    return emitOpError("reads past the ")
           << sourceBytes << " bytes of its source"
           << (hasTokens(source) ? " when T is 1" : "");
  int64_t growth = hasTokens(source) ? sourceBytes : 0;
  if (hasTokens(getType()) && getStrides()[0] > growth)
    return emitOpError("steps ")
           << getStrides()[0] << " bytes for each token, but its source grows "
           << "by " << growth;
  return success();
}

static LogicalResult verifySameElements(Operation *op) {
  RankedTensorType source = getTensorType(op->getOperand(0));
  RankedTensorType result = getTensorType(op->getResult(0));
  if (hasTokens(source) != hasTokens(result) ||
      getStaticElements(source) != getStaticElements(result))
    return op->emitOpError("changes the number of elements, from ")
           << formatShape(source.getShape()) << " to "
           << formatShape(result.getShape());
  return verifySameElementType(op);
}

LogicalResult ReshapeOp::verify() { return verifySameElements(*this); }

LogicalResult ContOp::verify() { return verifySameElements(*this); }

LogicalResult TokenCastOp::verify() {
  std::optional<int64_t> tokens = getFixedTokens((*this)->getParentOp());
  if (!tokens)
    return emitOpError("needs ") << kTokensAttr << " on its function";
  RankedTensorType fixed = getSource().getType();
  RankedTensorType dynamic = getType();
  if (hasTokens(fixed))
    std::swap(fixed, dynamic);
  if (hasTokens(fixed) || !hasTokens(dynamic))
    return emitOpError("expects one static shape and one with T");
  if (llvm::checkedMul(getStaticElements(dynamic), *tokens) !=
      getStaticElements(fixed))
    return emitOpError("expects ")
           << formatShape(dynamic.getShape()) << " to have the elements of "
           << formatShape(fixed.getShape()) << " when T is " << *tokens;
  return success();
}

LogicalResult RepeatOp::verify() {
  return success(succeeded(verifySameElementType(*this)) &&
                 succeeded(verifyRepeats(*this, getSource(), getResult())));
}

LogicalResult MulMatOp::verify() {
  ArrayRef<int64_t> matrix = getShape(getWeight());
  if (matrix.size() != 1 &&
      failed(verifyRank(*this, "the weight", getWeight(), 2, "[N, K] or [K]")))
    return failure();
  if (failed(verifyMatrix(*this, getWeight(), getShape(getInput()).back())))
    return failure();
  int64_t rows = matrix.size() == 1 ? 1 : matrix[0];
  return verifyShape(*this, "the result", getResult(),
                     getTypeWithWidth(getInput(), rows).getShape());
}

LogicalResult MulMatIdOp::verify() {
  if (failed(verifyRank(*this, "the weight", getWeight(), 3, "[E, N, K]")) ||
      failed(verifySlotInput(*this, getInput(), getIds())) ||
      failed(verifyMatrix(*this, getWeight(), getShape(getInput()).back())))
    return failure();
  ArrayRef<int64_t> pairs = getShape(getIds());
  return verifyShape(*this, "the result", getResult(),
                     {pairs[0], pairs[1], getShape(getWeight())[1]});
}

LogicalResult AddIdOp::verify() {
  if (failed(verifyRank(*this, "the input", getInput(), 3, "[T, k, N]")))
    return failure();
  ArrayRef<int64_t> shape = getShape(getInput());
  if (hasTokens(getBias().getType()))
    return emitOpError("expects a bias that does not depend on T");
  return success(
      succeeded(verifyShape(*this, "the ids", getIds(), shape.drop_back())) &&
      succeeded(verifyShape(*this, "the bias", getBias(),
                            {getShape(getBias())[0], shape.back()})));
}

/// Checks a table [...,R,C] against ids [...,n] and their rows [...,n,C].
static LogicalResult verifyLookup(Operation *op, Value table, Value ids,
                                  Value rows) {
  ArrayRef<int64_t> shape = getShape(table);
  if (shape.size() < 2)
    return op->emitOpError("expects a table [..., R, C], but it is ")
           << formatShape(shape);
  SmallVector<int64_t> expected(shape.drop_back(2));
  expected.push_back(getShape(ids).back());
  if (isa<GetRowsOp>(op) && shape.size() == 2)
    expected.assign(getShape(ids));
  if (failed(verifyShape(op, "the ids", ids, expected)))
    return failure();
  expected.push_back(shape.back());
  return verifyShape(op, "the rows", rows, expected);
}

LogicalResult GetRowsOp::verify() {
  return success(
      succeeded(verifySameElementType(*this)) &&
      succeeded(verifyLookup(*this, getSource(), getIds(), getResult())));
}

LogicalResult SetRowsOp::verify() {
  return verifyLookup(*this, getDest(), getIds(), getRows());
}

/// Checks an op that turns each row into one of `width` elements.
static LogicalResult verifyRows(Operation *op, std::optional<int64_t> width) {
  Value input = op->getOperand(0);
  int64_t inputWidth = getShape(input).back();
  if (inputWidth == kTokens)
    return op->emitOpError("cannot work along T");
  return verifyShape(
      op, "the result", op->getResult(0),
      getTypeWithWidth(input, width.value_or(inputWidth)).getShape());
}

LogicalResult ArgsortOp::verify() { return verifyRows(*this, {}); }

LogicalResult RotateOp::verify() {
  for (OpOperand &use : getResult().getUses())
    if (&use != findRotatedInput(use.getOwner()))
      return emitOpError("has a user that is no product with rotated weights");
  return success();
}

LogicalResult SoftMaxOp::verify() { return verifyRows(*this, {}); }

LogicalResult RmsNormOp::verify() {
  if (!(getEpsilon().convertToFloat() >= 0))
    return emitOpError("expects an epsilon of zero or more");
  return verifyRows(*this, {});
}

LogicalResult SumRowsOp::verify() { return verifyRows(*this, 1); }

LogicalResult Pool1dOp::verify() { return verifyRows(*this, 1); }

} // namespace moe
