// The syntax of a name in a type or an attribute.

#ifndef MOE_LIB_DIALECT_MOE_IR_KEYWORD_H
#define MOE_LIB_DIALECT_MOE_IR_KEYWORD_H

#include "mlir/IR/OpImplementation.h"

namespace moe {

inline mlir::ParseResult parseKeyword(mlir::AsmParser &parser,
                                      std::string &keyword) {
  return parser.parseKeywordOrString(&keyword);
}

inline void printKeyword(mlir::AsmPrinter &printer, llvm::StringRef keyword) {
  printer.printKeywordOrString(keyword);
}

} // namespace moe

#endif // MOE_LIB_DIALECT_MOE_IR_KEYWORD_H
