#include "moe/Dialect/Kern/KernOps.h"

#include "mlir/IR/Builders.h"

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

#define GET_OP_CLASSES
#include "moe/Dialect/Kern/KernOps.cpp.inc"

namespace moe::kern {

static constexpr StringLiteral threadsName = "kern.threads";
static constexpr StringLiteral sharedBytesName = "kern.shared_bytes";
static constexpr StringLiteral persistentName = "kern.persistent";

void KernDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "moe/Dialect/Kern/KernOps.cpp.inc"
      >();
}

bool isKernel(func::FuncOp function) { return function->hasAttr(threadsName); }

LaunchFacts getLaunchFacts(Operation *kernel) {
  LaunchFacts facts;
  if (auto threads = kernel->getAttrOfType<IntegerAttr>(threadsName))
    facts.threads = static_cast<int>(threads.getInt());
  if (auto bytes = kernel->getAttrOfType<IntegerAttr>(sharedBytesName))
    facts.sharedBytes = static_cast<int>(bytes.getInt());
  facts.persistent = kernel->hasAttr(persistentName);
  return facts;
}

void setLaunchFacts(Operation *kernel, const LaunchFacts &facts) {
  Builder builder(kernel);
  kernel->setAttr(threadsName, builder.getI32IntegerAttr(facts.threads));
  if (facts.sharedBytes)
    kernel->setAttr(sharedBytesName,
                    builder.getI32IntegerAttr(facts.sharedBytes));
  if (facts.persistent)
    kernel->setAttr(persistentName, builder.getUnitAttr());
}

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

LogicalResult WarpgroupMmaOp::verify() {
  size_t sums = getSums().size();
  if (sums == 0 || sums % 4 != 0 || sums > 128)
    return emitOpError() << "expects 4 to 128 sums in steps of 4, but has "
                         << sums;
  return success(
      succeeded(verifyCount(*this, "registers of a", getA().size(), 4)) &&
      succeeded(verifyCount(*this, "results", getNumResults(), sums)));
}

} // namespace moe::kern
