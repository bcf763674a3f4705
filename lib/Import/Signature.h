#ifndef MOE_LIB_IMPORT_SIGNATURE_H
#define MOE_LIB_IMPORT_SIGNATURE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace moe {

/// These append a function with no ports and an empty body.
mlir::func::FuncOp addFunction(mlir::ModuleOp module, llvm::StringRef name,
                               mlir::Location location);
mlir::func::FuncOp addLayerFunction(mlir::ModuleOp module, int64_t layer);

mlir::Value addArgument(mlir::func::FuncOp function, llvm::StringRef name,
                        mlir::Type type);
/// Ends the body.
void setResults(mlir::func::FuncOp function, llvm::ArrayRef<std::string> names,
                mlir::ValueRange values);

} // namespace moe

#endif // MOE_LIB_IMPORT_SIGNATURE_H
