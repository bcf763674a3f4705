// The generated definitions, and the custom parts of the ops' syntax.

#include "moe/Dialect/Moe/MoeOps.h"

#include "Keyword.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace moe;

/// One type when all three are equal, else a function type.
static ParseResult parseBinaryTypes(OpAsmParser &parser, Type &lhs, Type &rhs,
                                    Type &result) {
  SMLoc location = parser.getCurrentLocation();
  if (parser.parseType(result))
    return failure();
  lhs = rhs = result;
  auto function = dyn_cast<FunctionType>(result);
  if (!function)
    return success();
  if (function.getNumInputs() != 2 || function.getNumResults() != 1)
    return parser.emitError(location, "expected two operands and one result");
  lhs = function.getInput(0);
  rhs = function.getInput(1);
  result = function.getResult(0);
  return success();
}

static void printBinaryTypes(OpAsmPrinter &printer, Operation *op, Type lhs,
                             Type rhs, Type result) {
  if (lhs == result && rhs == result)
    printer << result;
  else
    printer.printFunctionalType(op);
}

/// `with(kind %operand, ...)`, or nothing.
static ParseResult
parseExtras(OpAsmParser &parser,
            SmallVectorImpl<OpAsmParser::UnresolvedOperand> &extras,
            ArrayAttr &kinds) {
  SmallVector<int32_t> values;
  auto parseExtra = [&]() -> ParseResult {
    SMLoc location = parser.getCurrentLocation();
    StringRef keyword;
    if (parser.parseKeyword(&keyword))
      return failure();
    std::optional<ExtraKind> kind = symbolizeExtraKind(keyword);
    if (!kind)
      return parser.emitError(
          location, "expected expert_column, expert, slot, token or column");
    values.push_back(static_cast<int32_t>(*kind));
    return parser.parseOperand(extras.emplace_back());
  };
  if (succeeded(parser.parseOptionalKeyword("with")) &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseExtra))
    return failure();
  kinds = parser.getBuilder().getI32ArrayAttr(values);
  return success();
}

static void printExtras(OpAsmPrinter &printer, GroupedMatmulOp op,
                        OperandRange extras, ArrayAttr) {
  if (extras.empty())
    return;
  printer << " with(";
  llvm::interleaveComma(llvm::enumerate(extras), printer, [&](auto extra) {
    printer << stringifyExtraKind(op.getExtraKind(extra.index())) << ' '
            << extra.value();
  });
  printer << ')';
}

#include "moe/Dialect/Moe/MoeDialect.cpp.inc"
#include "moe/Dialect/Moe/MoeEnums.cpp.inc"
#define GET_OP_CLASSES
#include "moe/Dialect/Moe/MoeOps.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "moe/Dialect/Moe/MoeTypes.cpp.inc"

void MoeDialect::initialize() {
  addDecisions();
  addTypes<
#define GET_TYPEDEF_LIST
#include "moe/Dialect/Moe/MoeTypes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "moe/Dialect/Moe/MoeOps.cpp.inc"
      >();
}
