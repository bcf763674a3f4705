// What the conversion must know of a function before it lowers it.

#ifndef MOE_LIB_CONVERSION_MOETOPLAN_ANALYSIS_H
#define MOE_LIB_CONVERSION_MOETOPLAN_ANALYSIS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace moe {

/// Reports what no kernel can run, or would index beyond its integers.
mlir::LogicalResult checkCompilable(mlir::func::FuncOp function,
                                    int64_t maxTokens);

struct Fingerprint {
  /// Equal for functions that differ only in names that no port has.
  std::string text;
  /// The model's tensors, in the order of their first mention.
  llvm::SmallVector<mlir::StringAttr> tensors;
};
Fingerprint takeFingerprint(mlir::func::FuncOp function);

} // namespace moe

#endif // MOE_LIB_CONVERSION_MOETOPLAN_ANALYSIS_H
