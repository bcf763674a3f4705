// The shared checks, and the verifiers of the dialect's attributes.

#include "Verify.h"

#include "moe/Dialect/Moe/Decisions.h"
#include "moe/Format/Format.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace moe {

LogicalResult verifyShape(Operation *op, const Twine &what, Value value,
                          ArrayRef<int64_t> expected) {
  if (getShape(value) == expected)
    return success();
  return op->emitOpError("expects ")
         << what << " to be " << formatShape(expected) << ", but it is "
         << formatShape(getShape(value));
}

LogicalResult verifyRank(Operation *op, const Twine &what, Value value,
                         size_t rank, StringRef layout) {
  if (getShape(value).size() == rank)
    return success();
  return op->emitOpError("expects ")
         << what << " to be " << layout << ", but it is "
         << formatShape(getShape(value));
}

LogicalResult verifyMatrix(Operation *op, Value weight, int64_t depth) {
  RankedTensorType type = getTensorType(weight);
  if (hasTokens(type) || depth == kTokens)
    return op->emitOpError("cannot multiply along T, or by a weight with T");
  if (!getFormat(type)) {
    InFlightDiagnostic error = op->emitOpError("does not know the format ");
    error << type.getElementType() << "; the quantised formats are";
    for (const Format &format : allFormats())
      if (format.isQuantized())
        error << " " << StringRef(format.name);
    return error;
  }
  if (!type.getElementType().isF32() && !weight.getDefiningOp<WeightOp>() &&
      !isa<BlockArgument>(weight))
    return op->emitOpError("expects a matrix of ")
           << type.getElementType()
           << " to come from moe.weight or an argument";
  if (type.getShape().back() != depth)
    return op->emitOpError("multiplies rows of ")
           << depth << " elements by a weight with rows of "
           << type.getShape().back();
  return success();
}

LogicalResult verifySlotInput(Operation *op, Value input, Value ids) {
  if (failed(verifyRank(op, "the ids", ids, 2, "[T, k]")) ||
      failed(verifyRank(op, "the input", input, 3, "[T, 1, K] or [T, k, K]")))
    return failure();
  ArrayRef<int64_t> shape = getShape(input);
  ArrayRef<int64_t> pairs = getShape(ids);
  return verifyShape(op, "the input", input,
                     {pairs[0], shape[1] == 1 ? 1 : pairs[1], shape[2]});
}

static LogicalResult verifyName(Operation *op, NamedAttribute attribute) {
  auto name = dyn_cast<StringAttr>(attribute.getValue());
  if (!name || name.empty())
    return op->emitError() << attribute.getName().getValue()
                           << " must be a string that is not empty";
  return success();
}

static LogicalResult verifyFunctionNumber(Operation *op,
                                          NamedAttribute attribute, int least) {
  auto number = dyn_cast<IntegerAttr>(attribute.getValue());
  if (!isa<FunctionOpInterface>(op) || !number ||
      !number.getType().isSignlessInteger() || number.getValue().slt(least) ||
      !number.getValue().isIntN(31))
    return op->emitError() << attribute.getName().getValue()
                           << " must be an integer from " << least
                           << " to 2^31-1, on a function";
  return success();
}

static LogicalResult verifyStaticPorts(FunctionOpInterface function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (auto tensor = dyn_cast<TensorType>(type);
        tensor && !tensor.hasStaticShape())
      return function.emitError()
             << kTokensAttr << " needs static ports, but one is " << type;
  return success();
}

LogicalResult MoeDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  if (std::optional<LogicalResult> decision = verifyDecision(op, attribute))
    return *decision;
  StringRef name = attribute.getName();
  if (name == kNameAttr || name == kArchitectureAttr || name == kUnfusedAttr)
    return verifyName(op, attribute);
  // Its reader, in the importer, checks the contents.
  if (name == "moe.source" && isa<ModuleOp>(op))
    return success();
  if (name == kLayerAttr)
    return verifyFunctionNumber(op, attribute, 0);
  if (name == kTokensAttr)
    return success(succeeded(verifyFunctionNumber(op, attribute, 1)) &&
                   succeeded(verifyStaticPorts(cast<FunctionOpInterface>(op))));
  // Stored captures have this attribute, which never changed a value.
  if (name == "moe.in_place")
    return success();
  return op->emitError("unknown attribute ")
         << name << "; the dialect has "
         << llvm::join_items(", ", kArchitectureAttr, kLayerAttr, kLayoutsAttr,
                             kMaxTokensAttr, kNameAttr, kScheduleAttr,
                             kTargetAttr, kTokensAttr, kUnfusedAttr)
         << " and " << kVariantEndsAttr;
}

static LogicalResult verifyPortAttribute(Operation *op,
                                         NamedAttribute attribute) {
  if (attribute.getName() != kNameAttr)
    return op->emitError("unknown attribute ")
           << attribute.getName().getValue()
           << "; arguments and results take only " << kNameAttr;
  return verifyName(op, attribute);
}

LogicalResult MoeDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned,
                                                   NamedAttribute attribute) {
  return verifyPortAttribute(op, attribute);
}

LogicalResult
MoeDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                        NamedAttribute attribute) {
  return verifyPortAttribute(op, attribute);
}

} // namespace moe
