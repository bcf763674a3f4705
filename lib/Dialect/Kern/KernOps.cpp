#include "moe/Dialect/Kern/Kernel.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

static ParseResult parseLaneMask(OpAsmParser &parser, Type &mask) {
  mask = parser.getBuilder().getI32Type();
  return succeeded(parser.parseOptionalColon()) ? parser.parseType(mask)
                                                : success();
}

static void printLaneMask(OpAsmPrinter &printer, Operation *, Type mask) {
  if (!mask.isInteger(32))
    printer << " : " << mask;
}

#include "moe/Dialect/Kern/KernDialect.cpp.inc"
#include "moe/Dialect/Kern/KernEnums.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "moe/Dialect/Kern/KernTypes.cpp.inc"
#define GET_OP_CLASSES
#include "moe/Dialect/Kern/KernOps.cpp.inc"

namespace moe::kern {

void KernDialect::initialize() {
  addTypes<MatrixType, PointerType>();
  addOperations<
#define GET_OP_LIST
#include "moe/Dialect/Kern/KernOps.cpp.inc"
      >();
}

static LogicalResult verifyAlignment(Operation *op, uint32_t alignment) {
  if (llvm::isPowerOf2_32(alignment))
    return success();
  return op->emitOpError()
         << "expects a power of two as its alignment, but has " << alignment;
}

static LogicalResult verifyOrdering(Operation *op, Ordering ordering,
                                    Ordering synchronizing, Type data) {
  if (ordering == Ordering::Publish)
    ordering = Ordering::Release;
  if (ordering == Ordering::Plain || ordering == Ordering::Volatile ||
      (ordering == synchronizing && data.isInteger(32)))
    return success();
  return op->emitOpError() << "may be plain, volatile or, for an i32, "
                           << stringifyOrdering(synchronizing);
}

LogicalResult LoadOp::verify() {
  return success(succeeded(verifyAlignment(*this, getAlignment())) &&
                 succeeded(verifyOrdering(*this, getOrdering(),
                                          Ordering::Acquire, getType())));
}

LogicalResult StoreOp::verify() {
  return success(
      succeeded(verifyAlignment(*this, getAlignment())) &&
      succeeded(verifyOrdering(*this, getOrdering(), Ordering::Release,
                               getValue().getType())));
}

LogicalResult StackOp::verify() {
  return getAlignment() ? verifyAlignment(*this, getAlignment()) : success();
}

static int64_t lanesOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

static int64_t bitsOf(Type type) {
  return lanesOf(type) * getElementTypeOrSelf(type).getIntOrFloatBitWidth();
}

/// The result has the operand's bits, with `lanesInOne` of its lanes in each.
static LogicalResult verifyRegrouping(Operation *op, int lanesInOne = 0) {
  Type from = op->getOperand(0).getType();
  Type to = op->getResult(0).getType();
  if (bitsOf(from) == bitsOf(to) &&
      (!lanesInOne || lanesOf(from) == lanesInOne * lanesOf(to)))
    return success();
  return op->emitOpError() << "cannot make " << to << " of " << from;
}

LogicalResult BitcastOp::verify() { return verifyRegrouping(*this); }
LogicalResult DotPairsOp::verify() { return verifyRegrouping(*this, 2); }
LogicalResult DotQuadsOp::verify() { return verifyRegrouping(*this, 4); }

static LogicalResult verifyCount(Operation *op, StringRef what, size_t actual,
                                 size_t expected) {
  if (actual == expected)
    return success();
  return op->emitOpError() << "expects " << expected << " " << what
                           << ", but has " << actual;
}

LogicalResult MmaOp::verify() {
  size_t a = getA().size();
  if (!llvm::isPowerOf2_64(a) || a > 8)
    return emitOpError() << "expects 1, 2, 4 or 8 registers of a, but has "
                         << a;
  bool isMmaSync = a == 4 && getSums().size() != 8;
  size_t sums = a == 1 ? 1 : (a == 2 || isMmaSync ? 4 : 8);
  return success(
      succeeded(verifyCount(*this, "registers of b", getB().size(),
                            isMmaSync ? 2 : a)) &&
      succeeded(verifyCount(*this, "sums", getSums().size(), sums)) &&
      succeeded(verifyCount(*this, "results", getNumResults(), sums)));
}

LogicalResult IntegerMmaOp::verify() {
  size_t b = getB().size() == 1 ? 1 : 2;
  bool isDot = b == 1 && getSums().size() == 1;
  size_t sums = isDot ? 1 : 4;
  return success(
      succeeded(verifyCount(*this, "registers of b", getB().size(), b)) &&
      succeeded(verifyCount(*this, "registers of a", getA().size(),
                            isDot ? 1 : 2 * b)) &&
      succeeded(verifyCount(*this, "sums", getSums().size(), sums)) &&
      succeeded(verifyCount(*this, "results", getNumResults(), sums)));
}

LogicalResult CopyBoxOp::verify() {
  auto operand = dyn_cast<BlockArgument>(getSource());
  auto kernel = (*this)->getParentOfType<func::FuncOp>();
  size_t rank = operand && kernel && operand.getOwner() == &kernel.front()
                    ? getTensorMap(kernel, operand.getArgNumber()).size()
                    : 0;
  if (rank == 0)
    return emitOpError("expects an operand that has a kern.tensor_map");
  return verifyCount(*this, "indices", getCorner().size(), rank);
}

LogicalResult WarpgroupMmaOp::verify() {
  size_t sums = getSums().size();
  if (sums == 0 || sums % 4 != 0 || sums > 128)
    return emitOpError() << "expects 4 to 128 sums in steps of 4, but has "
                         << sums;
  if (!llvm::all_of(getA().getTypes(), [&](Type type) {
        return type.isInteger(getA().size() == 1 ? 64 : 32);
      }))
    return emitOpError("expects a as one i64 or as four i32");
  if (getTransposed() && (getA().size() != 1 || !getElement().isFloat(16)))
    return emitOpError("transposes only 16-bit floats in shared memory");
  return success(
      ((getA().size() == 1 && !getAdds()) ||
       succeeded(verifyCount(*this, "registers of a", getA().size(), 4))) &&
      succeeded(verifyCount(*this, "results", getNumResults(), sums)));
}

} // namespace moe::kern
